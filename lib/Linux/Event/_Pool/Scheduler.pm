package Linux::Event::_Pool::Scheduler;

# A Pool's queue and its workers, as the parent sees them.
#
# A worker is `starting`, `idle`, `busy` with one call, or `leaving` until it has exited. Results go to
# the program in a later turn, so no code of the program runs inside these subs.

use v5.36;

use Scalar::Util qw(weaken);
use Socket       qw(AF_UNIX SOCK_STREAM);

use Linux::Event::Error             ();
use Linux::Event::IO::Sock::Stream  ();
use Linux::Event::Kernel::Timer     ();
use Linux::Event::_Core::Native     qw(call);
use Linux::Event::_Operation::Start qw(closed_error);
use Linux::Event::_Pool::Message    qw(decode max_size);
use Linux::Event::_Pool::Worker     ();
use Linux::Event::_Worker::Fork     qw(describe_status fork_worker kill_and_reap watch_worker);

our $VERSION = '0.300';

# Seconds after a failed start in which the workers that did start must do.
my $START_PAUSE = 1;

sub new ($class, $pool, $options) {
    my %self = (options => $options, pid => $$, workers => {}, idle => [], queue => [], closers => []);
    @self{qw(queued active no_start_before)} = (0, 0, 0);
    weaken($self{pool} = $pool);
    return bless \%self, $class;
}

sub workers       ($self) { $self->{active} }
sub queued_calls  ($self) { $self->{queued} }
sub running_calls ($self) { $self->_count('busy') }

sub start ($self) {
    $self->_start_worker for 1 .. $self->{options}{workers};
    return;
}

sub submit ($self, $operation, $request) {
    my $limit = $self->{options}{max_queue};
    if ($self->{queued} >= $limit) {
        my %fields = (type => 'output_limit', operation => 'call', limit => $limit);
        return $operation->fail(
            Linux::Event::Error->new(%fields, message => "the queue is full: max_queue=$limit"));
    }
    my $job = { operation => $operation, request => $request };
    $operation->on_cancel(sub () { $self->_cancel($job) });
    push $self->{queue}->@*, $job;
    $self->{queued}++;
    return $self->_dispatch;
}

sub close ($self, $operation) {
    push $self->{closers}->@*, $operation;
    $operation->on_cancel(sub () { $self->_abort });
    return $self->_dispatch;
}

sub _count ($self, $state) {
    return scalar grep { $_->{state} eq $state } values $self->{workers}->%*;
}

sub _dispatch ($self) {
    while ($self->{queued} && (my $worker = pop $self->{idle}->@*)) {
        my $job = $self->_next_job;
        $worker->@{qw(state job)} = (busy => $job);
        weaken($job->{worker} = $worker);
        $worker->{stream}->send(delete $job->{request});
    }
    $self->_start_worker while $self->_needs_worker;
    $self->_wind_down if $self->{closers}->@* && !$self->{queued};
    return;
}

sub _needs_worker ($self) {
    return 0 if $self->{active} >= $self->{options}{workers} || $self->{queued} <= $self->_count('starting');
    return !$self->{active} || Linux::Event::Kernel::Timer->now >= $self->{no_start_before};
}

# A cancelled job has no request, and stays in the queue until it reaches the front.
sub _next_job ($self) {
    my $job;
    $job = shift $self->{queue}->@* until $job && defined $job->{request};
    $self->{queued}--;
    return $job;
}

sub _cancel ($self, $job) {
    if (defined delete $job->{request}) {
        my $queue = $self->{queue};
        shift @$queue while @$queue && !defined $queue->[0]{request};
        $self->{queued}--;
    }
    elsif (my $worker = $job->{worker}) {
        $self->_kill($worker);
        $self->_replace;
    }
    return $self->_dispatch;
}

sub _fail_queue ($self, $error) {
    $self->_next_job->{operation}->fail($error) while $self->{queued};
    return;
}

sub _wind_down ($self) {
    $self->_dismiss($_) for splice $self->{idle}->@*;
    return if $self->{workers}->%*;
    $_->done for splice $self->{closers}->@*;
    return call($self->{pool}, 'pool.finish_closing');
}

sub _abort ($self) {
    $self->_fail_queue(closed_error('call'));
    for my $worker (values $self->{workers}->%*) {
        _fail_job($worker, closed_error('call'));
        $self->_kill($worker);
    }
    return $self->_dispatch;
}

sub _replace ($self) {
    return $self->{closers}->@* ? () : $self->_start_worker;
}

sub _start_worker ($self) {
    local ($@, $!) = ('', 0);
    my $worker = { state => 'starting', calls => 0 };
    return if eval { $self->_fork($worker); 1 };
    return $self->_start_failed('a worker could not start: ' . "$@" =~ s/\s+\z//r);
}

sub _fork ($self, $worker) {
    my $loop = call($self->{pool}, 'resource.loop');
    socketpair my $ours, my $theirs, AF_UNIX, SOCK_STREAM, 0 or die "socketpair: $!\n";
    my $stream = Linux::Event::IO::Sock::Stream->new(
        fh         => $ours,
        framer     => 'U32BE',
        tuning     => { max_buffer => max_size(), write_coalescing => 'off' },
        on_message => sub ($, $bytes) { $self->_receive($worker, $bytes) },
        on_eof     => sub (@) { $self->_lose($worker) },
        on_error   => sub (@) { $self->_lose($worker) },
    );
    my $pid = fork_worker(sub () { Linux::Event::_Pool::Worker::run($self->{options}, $theirs) })
        // die "fork: $!\n";
    my $process = watch_worker($loop, $pid, sub ($status) { $self->_note_exit($worker, $status) });
    $worker->@{qw(pid process stream)} = ($pid, $process, $stream);
    $self->{workers}{$pid} = $worker;
    $self->{active}++;
    eval { $loop->add($stream) } or do { $self->_kill($worker); die $@ };
    return;
}

sub _start_failed ($self, $reason) {
    $self->{no_start_before} = Linux::Event::Kernel::Timer->now + $START_PAUSE;
    return $self->_fail_queue(_worker_error($reason)) if !$self->{active} && $self->{queued};
    return warn "Linux::Event::Pool: $reason\n";
}

sub _receive ($self, $worker, $bytes) {
    my ($reply, $reason) = decode($bytes);
    my ($word,  @values) = $reply ? @$reply : (broken => "sent a result that cannot be read: $reason");
    my $job = delete $worker->{job};
    if (!$job && $word ne 'ready') {
        $self->_dismiss($worker);
        $self->_start_failed("worker $worker->{pid} could not start: $values[0]");
        return $self->_dispatch;
    }
    if ($job) {
        delete $job->{worker};
        $word eq 'result'
            ? $job->{operation}->done(@values)
            : $job->{operation}
            ->fail($word eq 'died' ? $values[0] : _worker_error("worker $worker->{pid} $values[0]"));
    }
    if ($job && ++$worker->{calls} == $self->{options}{max_calls}) {
        $self->_dismiss($worker);
        $self->_replace;
    }
    else {
        $worker->{state} = 'idle';
        push $self->{idle}->@*, $worker;
    }
    return $self->_dispatch;
}

# It exits when it sees its socket close.
sub _dismiss ($self, $worker) {
    return if $worker->{state} eq 'leaving';
    $worker->{state} = 'leaving';
    $self->{active}--;
    $self->{idle}->@* = grep { $_ != $worker } $self->{idle}->@*;
    $worker->{stream}->close;
    return;
}

sub _kill ($self, $worker) {
    $self->_dismiss($worker);
    return _send_kill($worker);
}

sub _send_kill ($worker) {
    return if !$worker->{process}->is_running;
    local $! = 0;
    kill KILL => -$worker->{pid};
    $worker->{process}->signal('KILL');
    return;
}

# Its socket has ended, so it is dying or of no more use. `_note_exit` follows, with the status.
sub _lose ($self, $worker) {
    $self->{idle}->@* = grep { $_ != $worker } $self->{idle}->@*;
    return _send_kill($worker);
}

sub _note_exit ($self, $worker, $status) {
    my ($state, $reason) = ($worker->{state}, "worker $worker->{pid} " . describe_status($status));
    _fail_job($worker, _worker_error($reason, $status));
    $self->_dismiss($worker);
    delete $self->{workers}{ $worker->{pid} };
    $self->_start_failed("$reason before it was ready") if $state eq 'starting';
    warn "Linux::Event::Pool: idle $reason\n"           if $state eq 'idle';
    $self->_replace                                     if $state eq 'busy';
    return $self->_dispatch;
}

sub _fail_job ($worker, $error) {
    my $job = delete $worker->{job} // return;
    delete $job->{worker};
    return $job->{operation}->fail($error);
}

sub _worker_error ($message, $status = undef) {
    return Linux::Event::Error->new(
        type      => 'process',
        operation => 'worker',
        message   => $message,
        status    => $status
    );
}

sub CLONE_SKIP (@) { 1 }

# Workers are left only if the Loop has gone.
sub DESTROY ($self) {
    return if $self->{pid} != $$;
    kill_and_reap($_) for keys $self->{workers}->%*;
    return;
}

1;

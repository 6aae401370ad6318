package Linux::Event::_Service::Supervisor;

# Keeps a Service's workers running.
#
# A generation is the workers of one start or reload. It is `starting` until all of them are ready, and
# then it replaces the `serving` one. Callbacks only take notes: `_reconcile` acts on them between turns,
# so that no worker is forked inside a callback.

use v5.36;

use List::Util qw(min);
use POSIX      qw(SIGHUP);

use Linux::Event::Error            ();
use Linux::Event::Kernel::Signal   ();
use Linux::Event::Kernel::Timer    ();
use Linux::Event::Loop             ();
use Linux::Event::_Service::Worker ();
use Linux::Event::_Worker::Fork    qw(describe_status fork_worker watch_worker);

our $VERSION = '0.300';

my $FIRST_DELAY   = 0.1;    # before a worker is replaced; doubles while workers keep dying
my $LONGEST_DELAY = 5;
my $HEALTHY_LIFE  = 1;      # seconds of service after which a death is no failure to start
my $MOST_ROUNDS   = 5;      # of failed starts, with no worker left, before `run` fails
my $EXIT_MARGIN   = 2;      # seconds after `grace` until a worker is killed

# Fields: options, systemd, sockets (a _Service::Sockets) and on_ready.
sub new ($class, %fields) {
    return bless { %fields, workers => {}, generations => 0, serving => 0, starting => 0, rounds => 0 },
        $class;
}

# Returns the Error that ended the service, if one did.
sub run ($self) {
    local $SIG{CHLD} = 'DEFAULT';
    my $loop = $self->{loop} = Linux::Event::Loop->new;
    Linux::Event::Kernel::Signal->new(
        loop      => $loop,
        signals   => [qw(TERM INT QUIT HUP)],
        on_signal => sub ($, $number, @) { $number == SIGHUP ? $self->{wants_reload} = 1 : $self->_stop },
    );
    $self->_feed_watchdog;
    $self->{starting} = ++$self->{generations};
    until ($self->{is_stopping} && !$self->{workers}->%*) {
        eval { $self->_reconcile; $loop->turn($self->{is_stopping} ? 1 : 60) if $self->_must_wait; 1 }
            or $self->_stop($@);
    }
    delete $self->{loop};
    return $self->{failure};
}

sub _must_wait ($self) { $self->{workers}->%* || $self->{retry} && !$self->{is_stopping} }

sub _feed_watchdog ($self) {
    my $systemd = $self->{systemd};
    my $seconds = $systemd->watchdog or return;
    Linux::Event::Kernel::Timer->new(
        loop     => $self->{loop},
        every    => $seconds / 2,
        on_timer => sub ($) { $systemd->notify('WATCHDOG=1') },
    );
    return;
}

sub _reconcile ($self) {
    my $wanted = $self->{options}{workers};
    $self->_promote
        if $self->{starting} && $wanted == grep { $_->{ready_at} } $self->_members($self->{starting});
    if (!$self->{is_stopping} && !$self->{starting} && delete $self->{wants_reload}) {
        $self->{systemd}->notify('RELOADING=1', sprintf 'MONOTONIC_USEC=%d', 1e6 * _now());
        $self->{starting} = ++$self->{generations};
    }
    $self->_start_worker($self->{starting})
        while $self->{serving} && $self->_lacks_workers($self->{starting});
    while (!$self->{retry}) {
        my $generation = $self->{serving} || $self->{starting};
        $self->_lacks_workers($generation) ? $self->_start_worker($generation) : last;
    }
    return;
}

sub _lacks_workers ($self, $generation) {
    return $generation && $self->_members($generation) < $self->{options}{workers};
}

sub _members ($self, $generation) {
    return grep { $_->{generation} == $generation && !$_->{is_leaving} } values $self->{workers}->%*;
}

sub _promote ($self) {
    $self->_dismiss($_, 'QUIT') for $self->_members($self->{serving});
    $self->@{qw(serving starting rounds)} = ($self->{starting}, 0, 0);
    $self->{systemd}->notify('READY=1');
    $self->{on_ready}->();
    return;
}

sub _stop ($self, $failure = undef) {
    $self->{failure} //= $failure;
    return if $self->{is_stopping}++;
    $self->@{qw(serving starting)} = (0, 0);
    $self->{systemd}->notify('STOPPING=1');
    $self->{sockets}->close;
    $self->_dismiss($_, 'TERM') for grep { !$_->{is_leaving} } values $self->{workers}->%*;
    return;
}

# A worker that is not ready may not have subscribed to QUIT yet, and would dump core.
sub _dismiss ($self, $worker, $signal) {
    $worker->{process}->signal($worker->{ready_at} ? $signal : 'TERM');
    return $self->_expect_exit($worker);
}

sub _expect_exit ($self, $worker) {
    return if $worker->{is_leaving}++;
    return $self->_kill_after($worker, $self->{options}{grace} + $EXIT_MARGIN, 'did not exit within grace');
}

sub _kill_after ($self, $worker, $seconds, $reason) {
    _cancel(delete $worker->{timer});
    $worker->{timer} = Linux::Event::Kernel::Timer->new(
        loop     => $self->{loop},
        after    => $seconds,
        on_timer => sub ($) {
            $worker->{killed_because} = $reason;
            $worker->{process}->signal('KILL');
        },
    );
    return;
}

sub _start_worker ($self, $generation) {
    pipe my $reports, my $to_supervisor or return $self->_note_failure($generation, "cannot make a pipe: $!");
    my $pid = fork_worker(sub () { close $reports; $self->_become_worker($to_supervisor) })
        // return $self->_note_failure($generation, "cannot fork: $!");
    close $to_supervisor;
    $reports->blocking(0);

    my $worker = { pid => $pid, generation => $generation, reports => $reports, said => '' };
    $worker->{process} =
        watch_worker($self->{loop}, $pid, sub ($status) { $self->_note_exit($worker, $status) });
    $self->{workers}{$pid} = $worker;
    $worker->{io} = $self->{loop}->io($reports, 'r', sub (@) { $self->_read_reports($worker) });
    my $timeout = $self->{options}{start_timeout};
    $self->_kill_after($worker, $timeout, "was not ready within $timeout s") if $timeout;
    return;
}

sub _become_worker ($self, $to_supervisor) {
    $self->_forget($_) for values $self->{workers}->%*;
    delete($self->{loop})->after_fork;
    return Linux::Event::_Service::Worker::run($self->{options}, $to_supervisor,
        $self->{sockets}->for_worker);
}

sub _read_reports ($self, $worker) {
    my $count;
    1 while $count = sysread $worker->{reports}, $worker->{said}, 1 << 16, length $worker->{said};
    _cancel(delete $worker->{io}) if defined $count;
    if ($worker->{said} =~ /\AR/ && !$worker->{ready_at}) {
        $worker->{ready_at} = _now();
        _cancel(delete $worker->{timer}) if !$worker->{is_leaving};
    }
    $self->_expect_exit($worker) if $worker->{said} =~ /\ARD/;
    return;
}

sub _forget ($self, $worker) {
    delete $self->{workers}{ $worker->{pid} };
    %$worker = ();
    return;
}

sub _note_exit ($self, $worker, $status) {
    $self->_read_reports($worker);
    my %was = %$worker;
    _cancel($_) for @was{qw(io timer)};
    $self->_forget($worker);

    my $reason = "worker $was{pid} " . ($was{killed_because} // describe_status($status));
    if ($was{said} =~ /\AF(.*?)\s*\z/s) {
        utf8::decode($reason = "worker $was{pid} could not start: $1");
    }
    if ($was{is_leaving}) {
        warn "$reason\n" if $was{killed_because} || $was{ready_at} && $status;
        return;
    }
    $self->{rounds} = 0 if $was{ready_at} && _now() - $was{ready_at} >= $HEALTHY_LIFE;
    return $self->_note_failure($was{generation}, $reason, !!$was{ready_at});
}

sub _note_failure ($self, $generation, $reason, $was_ready = 0) {
    my $is_starting = $generation == $self->{starting};
    return $self->_abandon_reload($reason) if $is_starting && $self->{serving};
    my $has_given_up = $self->{rounds} >= $MOST_ROUNDS && !$self->_members($self->{serving});
    if (!$was_ready && ($is_starting || $has_given_up)) {
        return $self->_stop(Linux::Event::Error->new(
            type      => 'process',
            operation => 'worker',
            message   => $reason,
            fatal     => 1
        ));
    }

    warn "$reason\n";
    $self->{retry} //= Linux::Event::Kernel::Timer->new(
        loop     => $self->{loop},
        after    => min($LONGEST_DELAY, $FIRST_DELAY * 2**$self->{rounds}++),
        on_timer => sub ($) { delete $self->{retry} },
    );
    return;
}

sub _abandon_reload ($self, $reason) {
    $self->_dismiss($_, 'QUIT') for $self->_members($self->{starting});
    $self->{starting} = 0;
    warn "reload failed, so the old workers stay: $reason\n";
    $self->{systemd}->notify('READY=1');
    return;
}

sub _cancel ($handle) { $handle && $handle->cancel }
sub _now ()           { Linux::Event::Kernel::Timer->now }

1;

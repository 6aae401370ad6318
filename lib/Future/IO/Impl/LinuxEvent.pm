package Future::IO::Impl::LinuxEvent;

use v5.36;

our $VERSION = '0.300';

use parent 'Future::IO::ImplBase';

use Carp qw(croak);
use Future;
use Future::IO;
use IO::Poll qw(POLLERR POLLHUP POLLIN POLLOUT POLLPRI);
use Linux::Event::Kernel::Timer;
use Linux::Event::_Backend::Shared qw(delay shared_loop);
use Linux::Event::_Core::Native    ();
use Linux::Event::_Backend::ChildWatcher;

our @CARP_NOT = qw(Future::IO Future::IO::ImplBase);

__PACKAGE__->APPLY;

package Future::IO::Impl::LinuxEvent::_Future {
    use parent -norequire, 'Future';

    sub await ($self) {
        Linux::Event::_Backend::Shared::shared_loop()->turn(undef) until $self->is_ready;
        return $self;
    }
}

use constant FUTURE => 'Future::IO::Impl::LinuxEvent::_Future';

# The futures that wait for the same thing, oldest first, with the io handles that serve them.
my %queues;

sub sleep ($, $seconds) {
    my $future = FUTURE->new;
    my $timer  = Linux::Event::Kernel::Timer->new(
        loop     => shared_loop(),
        after    => delay($seconds),
        data     => $future,
        on_timer => \&_wake,
    );
    return $future->on_cancel(sub ($) { $timer->abandon });
}

sub _wake ($timer) { $timer->data->done }

sub waitpid ($, $pid) {
    croak 'pid must be a process id' if ($pid // '') !~ /\A[1-9][0-9]*\z/;
    my $future  = FUTURE->new;
    my $on_exit = sub ($, $status) {
        $status < 0
            ? $future->fail("waitpid: no status for process $pid\n", waitpid => $pid)
            : $future->done($status);
    };
    my $watcher = Linux::Event::_Backend::ChildWatcher->new(shared_loop(), $pid, $on_exit);
    return $future->on_ready(sub ($) { undef $watcher });
}

sub ready_for_read  ($, $fh) { _enqueue($fh, 'r') }
sub ready_for_write ($, $fh) { _enqueue($fh, 'w') }

sub poll ($class, $fh, $events) {
    my $interest = ($events & POLLIN ? 'r' : '') . ($events & POLLOUT ? 'w' : '');
    return _enqueue($fh, $interest || 'h', $events & POLLPRI ? 'p' : ())->then(sub (@) {

        # An io handle does not say whether data, a hang-up or an error woke it.
        my $poll = IO::Poll->new;
        $poll->mask($fh, $events | POLLHUP | POLLERR);
        return $poll->poll(0) > 0 ? FUTURE->done($poll->events($fh)) : $class->poll($fh, $events);
    });
}

# One future for each event: the first may use up the readiness, and the next would then block.
sub _enqueue ($fh, @interests) {
    my $fd    = $fh->fileno // croak 'the filehandle is closed';
    my $loop  = shared_loop();
    my $key   = "$loop $fh $fd @interests";
    my $queue = $queues{$key} // do {
        my $on_ready = sub (@) { (my $oldest = $queues{$key}{futures}[0])->done };
        $queues{$key} = { fh => $fh, handles => [map { $loop->io($fd, $_, $on_ready) } @interests] };
    };
    push $queue->{futures}->@*, my $future = FUTURE->new;
    return $future->on_ready(sub ($) { _trim($key) });
}

# Finished futures leave once they are at either end, which needs no search.
sub _trim ($key) {
    my $futures = ($queues{$key} // return)->{futures};
    shift @$futures while @$futures && $futures->[0]->is_ready;
    pop @$futures   while @$futures && $futures->[-1]->is_ready;
    return if @$futures;
    my $queue = delete $queues{$key};
    $_->cancel for $queue->{handles}->@*;
}

Linux::Event::_Core::Native::hide_imports();

1;

package Mojo::Reactor::LinuxEvent;

use v5.36;

our $VERSION = '0.300';

use parent 'Mojo::Reactor';

use Carp qw(croak);
use Linux::Event::Kernel::Timer;
use Linux::Event::_Backend::Shared qw(SHORTEST_INTERVAL claim_loop delay is_inherited leave_shared_loop);
use Linux::Event::_Core::Native    ();
use List::Util                     qw(max);
use Scalar::Util                   qw(weaken);

# The fields of a timer and of an I/O watcher.
use constant { NATIVE => 0, CALLBACK => 1, KIND => 2, SECONDS => 3 };

# Mojo::IOLoop picks its reactor as it loads.
if    (!$INC{'Mojo/IOLoop.pm'}) { $ENV{MOJO_REACTOR} ||= __PACKAGE__ }
elsif (!$ENV{MOJO_REACTOR}) {
    warn 'Mojo::IOLoop already has a reactor: load ' . __PACKAGE__ . " before it\n";
}

sub new ($class, @attributes) {
    my $self = $class->SUPER::new(@attributes);
    $self->{native} = claim_loop(Mojo => $self);
    weaken(my $reactor = $self);
    $self->{on_timer} = sub ($timer) { $reactor->_fire($timer->data) };
    return $self;
}

sub native_loop ($self) {
    $self->{native}->after_fork;
    return $self->{native};
}

sub io ($self, $handle, $callback) {
    my $fd = fileno($handle) // croak 'Handle is closed';
    weaken(my $reactor = $self);
    my $on_ready = sub ($, $readable, $writable) {
        my $self = $reactor;    # A callback may drop the last reference.
        if ($readable) {
            eval { $self->$callback(0); 1 } or $self->emit(error => "I/O watcher failed: $@");
        }
        if (my $watcher = $writable && $self->{io}{$fd}) {
            eval { $watcher->[CALLBACK]->($self, 1); 1 } or $self->emit(error => "I/O watcher failed: $@");
        }

        # Mojo's own reactors run these ticks before the next round of I/O.
        Linux::Event::_Core::Native::call($self->native_loop, 'loop.hasten_deferred') if $self->{drain};
    };

    # Never reuse the old watcher: its number may have belonged to a file that is now closed.
    my $old = $self->{io}{$fd};
    $self->{io}{$fd} = [$self->native_loop->io($fd, 'rw', $on_ready), $callback];
    $old->[NATIVE]->cancel if $old;
    return $self;
}

sub watch ($self, $handle, $read = 0, $write = 0) {
    my $watcher = $self->{io}{ fileno($handle) // -1 } or croak 'I/O watcher not active';
    $watcher->[NATIVE]->events($read ? ($write ? 'rw' : 'r') : ($write ? 'w' : ''));
    return $self;
}

sub timer     ($self, $seconds, $callback) { $self->_timer(after => $seconds, $callback) }
sub recurring ($self, $seconds, $callback) { $self->_timer(every => $seconds, $callback) }

sub again ($self, $id, $seconds = undef) {
    my $timer = $self->{timers}{$id} or croak 'Timer not active';
    $timer->[SECONDS] = max(delay($seconds), SHORTEST_INTERVAL) if defined $seconds;
    $self->{native}->after_fork;
    $timer->[NATIVE]->reschedule($timer->[KIND], $timer->[SECONDS]);
    return;
}

sub remove ($self, $target) {
    if (ref $target) {
        my $watcher = delete $self->{io}{ fileno($target) // croak 'Handle is closed' } or return !!0;
        $watcher->[NATIVE]->cancel;
    }
    else {
        my $timer = delete $self->{timers}{$target} or return !!0;
        $timer->[NATIVE]->abandon;
    }
    return !!1;
}

sub next_tick ($self, $callback) {
    push $self->{ticks}->@*, $callback;
    $self->{drain} //= $self->_defer_drain;
    return undef;
}

sub is_running ($self) {
    return !!$self->native_loop->running && !($self->{since_reset} && $self->{since_reset}->is_active);
}

sub one_tick ($self) {
    my $loop = $self->native_loop;
    $self->_forget_reset;
    $loop->turn(undef) if $loop->alive;
    return;
}

sub start ($self) {
    my $loop = $self->native_loop;
    $self->_forget_reset;
    local $self->{is_started} = 1;
    return $loop->run_until_idle if !$loop->running;
    local $self->{is_nested_running} = 1;
    $loop->turn(undef) while $self->{is_nested_running} && $loop->alive;
    return;
}

# A child that stops a reactor before it has used it, as a subprocess does, wants none of its watchers.
sub stop ($self) {
    if    (is_inherited($self->{native}))     { leave_shared_loop($self->{native}) }
    elsif (exists $self->{is_nested_running}) { $self->{is_nested_running} = 0 }
    else                                      { $self->{native}->stop }
    return;
}

sub reset ($self) {
    delete $self->{events};
    $self->_remove_all;
    if (is_inherited($self->{native})) {
        leave_shared_loop($self->{native});
        $self->{native} = claim_loop(Mojo => $self);
    }
    elsif ($self->{native}->running) {
        $self->stop if $self->{is_started};

        # The call stays queued for the rest of this turn, in which the reactor counts as stopped.
        $self->_forget_reset;
        $self->{since_reset} = $self->{native}->defer(sub { });
    }
    return;
}

sub _forget_reset ($self) { (delete $self->{since_reset} // return)->cancel }

sub DESTROY ($self) { $self->_remove_all if ${^GLOBAL_PHASE} ne 'DESTRUCT' }

sub _remove_all ($self) {
    my ($watchers, $timers, $ticks, $drain) = delete $self->@{qw(io timers ticks drain)};
    $_->[NATIVE]->cancel  for values %$watchers;
    $_->[NATIVE]->abandon for values %$timers;
    $drain->cancel if $drain;
}

sub _timer ($self, $kind, $seconds, $callback) {
    state $last_id = 0;
    $seconds = max(delay($seconds), SHORTEST_INTERVAL);
    my $id    = 't' . ++$last_id;
    my $timer = Linux::Event::Kernel::Timer->new(
        loop     => $self->native_loop,
        on_timer => $self->{on_timer},
        data     => $id,
        $kind    => $seconds,
    );
    $self->{timers}{$id} = [$timer, $callback, $kind, $seconds];
    return $id;
}

# A one-shot ends before its callback, so that a tick nested in there does not wait for it.
sub _fire ($self, $id) {
    my $timer = $self->{timers}{$id};
    $self->remove($id) if $timer->[KIND] eq 'after';
    $self->_try($timer->[CALLBACK]);
}

sub _defer_drain ($self) {
    weaken(my $reactor = $self);
    return $self->native_loop->defer(sub { $reactor->_drain });
}

# Ticks that a tick queues run in the same pass, as on Mojo's own reactors: a chain of promises has then
# settled when `wait` returns. The spare deferred call takes over if a tick waits in a nested turn.
sub _drain ($self) {
    delete $self->{drain};
    while (my $callback = shift $self->{ticks}->@*) {
        $self->{drain} //= $self->_defer_drain if $self->{ticks}->@*;
        $self->_try($callback);
    }
    (delete $self->{drain} // return)->cancel;
}

sub _try ($self, $callback) {
    eval { $self->$callback; 1 } or $self->emit(error => "Timer failed: $@");
}

Linux::Event::_Core::Native::hide_imports();

1;

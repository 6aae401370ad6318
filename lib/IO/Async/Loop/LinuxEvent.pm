package IO::Async::Loop::LinuxEvent;

use v5.36;

our $VERSION = '0.300';

use parent 'IO::Async::Loop';

use Carp qw(croak);
use Linux::Event::Kernel::Timer;
use Linux::Event::_Backend::Shared qw(claim_loop delay leave_shared_loop);
use Linux::Event::_Core::Native    ();
use Linux::Event::_Backend::ChildWatcher;
use Scalar::Util qw(refaddr weaken);

use constant { API_VERSION => '0.76', _CAN_ON_HANGUP => 1 };

# The fields of the base class's record of a watched descriptor.
use constant { HANDLE => 0, ON_READ => 1, ON_WRITE => 2, ON_HANGUP => 3 };

# How far the system's date may move before we call it a step.
use constant CLOCK_STEP => 0.001;

$IO::Async::Loop::LOOP //= __PACKAGE__;

sub new ($class, %options) {
    my $self = $class->__new(%options);
    $self->{native} = claim_loop('IO::Async' => $self);

    # Native callbacks hold these tables and never the loop object, which would then live for ever.
    $self->{$_} = {} for qw(native_io native_hangups native_timers native_calls native_children);
    weaken(my $timers = $self->{native_timers});
    $self->{on_timer} = sub ($timer) { delete $timers->{ refaddr $timer }; $timer->data->() };
    return $self;
}

sub native_loop ($self) {
    $self->{native}->after_fork;
    return $self->{native};
}

sub is_running ($self) { !!$self->native_loop->running }

sub loop_once ($self, $timeout = undef) {
    $self->pre_wait;
    my $callbacks = $self->native_loop->turn(defined $timeout ? delay($timeout) : undef);
    $self->post_wait;
    return $callbacks;
}

sub post_fork ($self) {
    $self->{native}->after_fork;
    return $self->SUPER::post_fork;
}

sub fork ($self, %options) {
    my $code = $options{code} or return $self->SUPER::fork(%options);
    return $self->SUPER::fork(%options, code => sub { leave_shared_loop(); $code->() });
}

sub watch_io ($self, %options) {
    my $fd  = $options{handle} && $options{handle}->fileno;
    my $old = defined $fd      && $self->{iowatches}{$fd};

    # With another handle, the number may have belonged to a file that is now closed.
    $self->_update_io($fd, []) if $old && $old->[HANDLE] != $options{handle};
    $self->__watch_io(%options);
    return $self->_update_io($fd, $self->{iowatches}{$fd});
}

sub unwatch_io ($self, %options) {
    $self->__unwatch_io(%options);
    my $fd = $options{handle}->fileno // return;
    return $self->_update_io($fd, $self->{iowatches}{$fd} // []);
}

sub _update_io ($self, $fd, $watch) {
    my ($handles, $hangups) = $self->@{qw(native_io native_hangups)};
    my $events = ($watch->[ON_READ] ? 'r' : '') . ($watch->[ON_WRITE] ? 'w' : '');

    if    (!$handles->{$fd}) { $handles->{$fd} = $self->_io($fd, $events, $watch) if $events }
    elsif ($events)          { $handles->{$fd}->events($events) }
    else                     { delete($handles->{$fd})->cancel }

    if    ($watch->[ON_HANGUP]) { $hangups->{$fd} //= $self->_hangup($fd, $watch) }
    elsif ($hangups->{$fd})     { delete($hangups->{$fd})->cancel }
    return;
}

sub _io ($self, $fd, $events, $watch) {
    my $on_ready = sub ($, $readable, $writable) {
        $watch->[ON_READ]->()  if $readable;
        $watch->[ON_WRITE]->() if $writable && $watch->[ON_WRITE];
    };
    return $self->native_loop->io($fd, $events, $on_ready);
}

sub _hangup ($self, $fd, $watch) {
    return $self->native_loop->io($fd, 'h', sub (@) { $watch->[ON_HANGUP]->() });
}

sub watch_time ($self, %options) {
    ref $options{code} or croak "Expected 'code' as a CODE reference";
    my $at = exists $options{after} ? undef : $options{at} // croak "Expected one of 'at' or 'after'";
    $at = $options{now} + $options{after} if !defined $at && defined $options{now};

    my $timer = Linux::Event::Kernel::Timer->new(
        loop     => $self->native_loop,
        on_timer => $self->{on_timer},
        data     => $options{code},
        defined $at ? (at => delay($at - $self->_clock_offset)) : (after => delay($options{after})),
    );
    return $self->{native_timers}{ refaddr $timer } = $timer;
}

sub unwatch_time ($self, $id) {
    (delete $self->{native_timers}{ refaddr($id) // return } // return)->abandon;
    return;
}

# The date less the Timers' clock. It is kept until the date steps, so that equal times stay in order.
sub _clock_offset ($self) {
    my $offset = $self->time - Linux::Event::Kernel::Timer->now;
    $self->{clock_offset} = $offset if abs($offset - ($self->{clock_offset} // 0)) > CLOCK_STEP;
    return $self->{clock_offset} // 0;
}

sub watch_idle ($self, %options) {
    state $last_id = 0;
    ref(my $code = $options{code})    or croak "Expected 'code' to be a reference";
    ($options{when} // '') eq 'later' or croak "Expected 'when' to be 'later'";
    my ($id, $calls) = (++$last_id, $self->{native_calls});
    $calls->{$id} = $self->native_loop->defer(sub { delete $calls->{$id}; $code->() });
    return $id;
}

sub unwatch_idle ($self, $id) {
    (delete $self->{native_calls}{$id} // return)->cancel;
    return;
}

sub watch_process ($self, $pid, $code) {
    weaken(my $children = $self->{native_children});
    croak "Already have a handler for $pid" if $children->{ $pid // '' };
    my $on_exit = sub (@report) { delete $children->{$pid} if $pid; $code->(@report) };
    $children->{$pid} = Linux::Event::_Backend::ChildWatcher->new($self->native_loop, $pid, $on_exit);
    $self->_update_sigchld if !$pid;
    return;
}

sub unwatch_process ($self, $pid) {
    delete $self->{native_children}{$pid} or return;
    $self->_update_sigchld if !$pid;
    return;
}

sub watch_signal ($self, $signal, $code) {
    return $self->SUPER::watch_signal($signal, $code) if $signal ne 'CHLD' || !ref $code;
    $self->{on_sigchld} = $code;
    return $self->_update_sigchld;
}

sub unwatch_signal ($self, $signal) {
    return $self->SUPER::unwatch_signal($signal) if $signal ne 'CHLD';
    delete $self->{on_sigchld};
    return $self->_update_sigchld;
}

# The base class keeps one handler for a signal, which the program's shares with the watcher of pid 0.
sub _update_sigchld ($self) {
    my @handlers = (
        $self->{native_children}{0} ? \&Linux::Event::_Backend::ChildWatcher::reap_all : (),
        $self->{on_sigchld} // ()
    );
    return $self->SUPER::unwatch_signal('CHLD') if !@handlers;
    return $self->SUPER::watch_signal(
        CHLD => sub (@) {
            for my $handler (@handlers) { $handler->() }
        }
    );
}

sub DESTROY ($self) {
    if (${^GLOBAL_PHASE} ne 'DESTRUCT') {
        $_->cancel  for map { values %$_ } $self->@{qw(native_io native_hangups native_calls)};
        $_->abandon for values $self->{native_timers}->%*;
        $self->unwatch_process(0);
    }
    $self->SUPER::DESTROY;
}

Linux::Event::_Core::Native::hide_imports();

1;

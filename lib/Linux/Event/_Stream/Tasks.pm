package Linux::Event::_Stream::Tasks;

# The `task` of a Listener's recipe, and the runs of it that have not finished.

use v5.36;

use Scalar::Util qw(blessed refaddr);

use Linux::Event::_Core::Native       qw(call call_apart callbacks);
use Linux::Event::_Core::Options      qw(seconds);
use Linux::Event::_Stream::Operations ();

our $VERSION = '0.300';

sub new ($class, $task = undef) { bless { task => $task, running => {} }, $class }

# Stands in front of the program's own on_ready.
sub on_ready ($self, $on_ready) {
    return sub ($stream) {
        $on_ready->(my $copy = $stream) if $on_ready;
        $self->_start($stream)          if !call($stream, 'stream.is_terminal');
    };
}

# `$start` drains the Listener. Returns its on_done, which puts the program's off until no task is left. The
# alarm is set first, so that the tasks are cancelled before the Listener closes their connections.
sub drain ($self, $loop, $timeout, $start, $on_done) {
    my $on_timeout = sub ($) {
        local $self->{is_cancelling} = 1;
        $_->can('cancel') && $_->cancel for grep { $_ } my @futures = values $self->{running}->%*;
        $self->{running}->%* = ();
        _finish_drain($self);
    };
    my $alarm =
        defined $timeout && Linux::Event::Loop::sleep($loop, seconds(timeout => $timeout), $on_timeout);
    local $@ = undef;
    if (!eval { $start->(); 1 }) {
        my $refusal = $@;
        $alarm->cancel if $alarm;
        die $refusal;
    }
    return sub ($listener, $forced) {
        $self->{on_idle} = sub () { $alarm->cancel if $alarm; $on_done->($listener, $forced) };
        _finish_drain($self);
    };
}

# Makes a drain wait for other work, which its timeout does not cancel. Returns the sub that ends the wait.
sub hold ($self) {
    my $key = 'hold ' . $self->{holds}++;
    $self->{running}{$key} = undef;
    return sub () { delete $self->{running}{$key}; _finish_drain($self) };
}

sub _finish_drain ($self) {
    my $on_idle = $self->{running}->%* ? undef : delete $self->{on_idle};
    return $on_idle && $on_idle->();
}

sub _start ($self, $stream) {
    my ($has_returned, $result) = do {
        local $@ = undef;
        my $value;
        eval { $value = $self->{task}->(my $copy = $stream); 1 } ? (1, $value) : (0, $@);
    };
    return _fail($stream, $result)                 if !$has_returned;
    return call($stream, 'stream.close_when_sent') if !(blessed $result && $result->can('AWAIT_ON_READY'));
    return _finish($self, $stream, $result)        if $result->AWAIT_IS_READY;

    $self->{running}{ refaddr $stream } = $result;
    $result->AWAIT_ON_READY(sub (@) {
        my $future = delete $self->{running}{ refaddr $stream } // return;
        _finish($self, $stream, $future);
        _finish_drain($self);
    });
    return;
}

sub _finish ($self, $stream, $future) {
    return !$self->{is_cancelling} && call($stream, 'stream.close') if $future->AWAIT_IS_CANCELLED;
    my @failure = do {
        local $@ = undef;
        eval { $future->AWAIT_GET; 1 } ? () : $@;
    };
    return @failure ? _fail($stream, @failure) : call($stream, 'stream.close_when_sent');
}

sub _fail ($stream, $exception) {
    my $loop    = call($stream, 'resource.last_loop');
    my $handler = $loop && callbacks($loop);

    # The Error of a failed write may be waiting behind unread input. This lets on_error have it.
    call($stream, 'stream.close_when_sent') if !call($stream, 'stream.is_writable');
    call($stream, 'stream.close');
    return if Linux::Event::_Stream::Operations::is_own_error($stream, $exception);
    return call_apart($handler, $exception, $stream) if $handler;
    return warn 'a task failed, and its connection was closed: ' . ("$exception" =~ s/\n?\z/\n/r);
}

1;

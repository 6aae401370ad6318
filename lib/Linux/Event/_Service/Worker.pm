package Linux::Event::_Service::Worker;

# The life of one worker of a Service, in its own process.
#
# It reports to the supervisor through a pipe: `R` once it is ready, `D` when it begins to drain, or
# `F` and the reason why it could not start.

use v5.36;

use List::Util   qw(max);
use POSIX        qw(SIGHUP SIGQUIT);
use Scalar::Util qw(refaddr);
use Socket       qw(SOL_SOCKET SO_ACCEPTCONN);

use Linux::Event::Kernel::Signal     ();
use Linux::Event::Kernel::Timer      ();
use Linux::Event::Loop               ();
use Linux::Event::_Core::Native      qw(call call_runtime);
use Linux::Event::_Worker::Awaitable qw(awaited);
use Linux::Event::_Worker::Fork      qw(die_with_parent);

our $VERSION = '0.300';

# Returns the exit code.
sub run ($options, $reports, @handles) {
    my $self = bless { options => $options, reports => $reports, handles => \@handles }, __PACKAGE__;
    if (!eval { $self->_start; 1 }) {
        my $reason = "$@";
        utf8::encode($reason);
        syswrite $reports, "F$reason";
        return 1;
    }
    syswrite $reports, 'R';
    $self->{loop}->run if !$self->{signal};
    $self->_drain      if $self->{signal};
    return 0;
}

# HUP is the supervisor's, but may be sent to the whole process group.
sub _start ($self) {
    my $loop = $self->{loop} = Linux::Event::Loop->default;
    Linux::Event::Kernel::Signal->new(
        loop      => $loop,
        signals   => [qw(TERM INT QUIT HUP)],
        on_signal => sub ($, $number, @) {
            return if $number == SIGHUP || $self->{signal};
            $self->{signal} = $number;
            $loop->stop;
        },
    );
    call_runtime('worker.share_socket', fileno $_) for $self->{handles}->@*;
    awaited($loop, scalar $self->{options}{on_worker}->($loop, my @copies = $self->{handles}->@*));
    die_with_parent();
    return;
}

sub _drain ($self) {
    my ($loop, $grace, $on_drain) = ($self->{loop}, $self->{options}->@{qw(grace on_drain)});
    my $deadline = Linux::Event::Kernel::Timer->now + $grace;
    syswrite $self->{reports}, 'D';

    # A client that woke this worker woke no other, so one more turn must take it in. At a shutdown the
    # socket is about to close, and so all that wait are taken in.
    if ($self->{signal} != SIGQUIT) { call($_, 'listener.accept_backlog') for $self->_listeners }
    $loop->turn(0);

    # What is still to finish: each Listener, and the program's on_drain.
    my %busy;
    my $done_for = sub ($key) {
        $busy{$key} = 1;
        return sub (@) { $loop->stop if delete $busy{$key} && !%busy };
    };
    my $left = max(0, $deadline - Linux::Event::Kernel::Timer->now);
    $_->drain(timeout => $left, on_done => $done_for->(refaddr $_)) for $self->_listeners;
    close $_ for grep { _is_listening($_) } $self->{handles}->@*;
    if ($on_drain) {
        my $done = $done_for->('on_drain');
        Linux::Event::Kernel::Timer->new(loop => $loop, after => $left, on_timer => $done);
        $on_drain->($loop, $done);
    }
    $loop->run while %busy;
    return;
}

sub _listeners ($self) {
    return grep { $_ isa Linux::Event::IO::Sock::Listener } $self->{loop}->objects->@*;
}

sub _is_listening ($handle) {
    return defined fileno $handle && unpack 'i', getsockopt($handle, SOL_SOCKET, SO_ACCEPTCONN) // pack 'i',
        0;
}

1;

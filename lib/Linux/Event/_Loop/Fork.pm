package Linux::Event::_Loop::Fork;

# A managed fork: the process, and the handshake that makes it all or nothing.

use v5.36;

use Errno        ();
use POSIX        ();
use Scalar::Util qw(weaken);
use Socket       qw(AF_UNIX MSG_NOSIGNAL SOCK_STREAM);

use Linux::Event::_Core::Native  qw(call);
use Linux::Event::_Core::Options qw(pairs);
use Linux::Event::_Core::Refusal qw(refuse);

our $VERSION = '0.300';

my @LISTS     = qw(share clone move);
my $GO_AHEAD  = "\0";
my $ABANDONED = 255;

sub now ($loop, @options) {
    call($loop, 'loop.check');
    my $plan = _copy(@options);
    call($loop, 'loop.fork_prepare', $plan);

    socketpair my $parent, my $child, AF_UNIX, SOCK_STREAM, 0 or return undef;
    my $pid = fork // return undef;
    close($pid ? $child : $parent);
    return $pid ? _as_parent($loop, $plan, $parent, $pid) : _as_child($loop, $plan, $child);
}

sub later ($loop, @options) {
    my $request = _copy(@options);
    call($loop, 'loop.check_fork_options', $request);
    weaken(my $weak_loop = $loop);
    return Linux::Event::_Core::Native::defer_between_turns($loop,
        sub () { _carry_out($weak_loop, $request) });
}

# The program may change its arrays before the fork is over.
sub _copy (@options) {
    my $options = pairs(@options);
    $_ = [@$_] for grep { ref eq 'ARRAY' } values %$options;
    return $options;
}

sub _as_child ($loop, $plan, $channel) {
    local $@ = undef;
    my $is_ready = eval { call($loop, 'loop.fork_child', $plan); 1 };
    send $channel, $is_ready ? $GO_AHEAD : "$@" =~ s/\A\w+\(\): | at .* line \d+\.\n\z//gr, MSG_NOSIGNAL;
    POSIX::_exit($ABANDONED) if !$is_ready || _receive($channel) ne $GO_AHEAD;
    return 0;
}

sub _as_parent ($loop, $plan, $channel, $pid) {
    my $answer = _receive($channel);
    if ($answer ne $GO_AHEAD) {
        local $? = 0;
        waitpid $pid, 0;
        refuse(length $answer ? $answer : 'the child ended before it was ready');
    }
    call($loop, 'loop.fork_commit', $plan);
    send $channel, $GO_AHEAD, MSG_NOSIGNAL;
    return $pid;
}

# Empty if the other side has gone.
sub _receive ($channel) {
    my $message = '';
    1 while !defined sysread($channel, $message, 1 << 16) && $! == Errno::EINTR;
    return $message;
}

sub _carry_out ($loop, $request) {
    my ($pid, $failure) = do {
        local $@ = undef;
        my $forked = eval { now($loop, $request->%{@LISTS}) };
        ($forked, $@ || "fork failed: $!\n");
    };
    my ($callback, @arguments) =
        !defined $pid ? (on_error => $failure) : $pid ? (on_parent => $pid) : 'on_child';
    die $failure if !defined $pid && !$request->{on_error};
    return $request->{$callback}  && $request->{$callback}->(@arguments);
}

1;

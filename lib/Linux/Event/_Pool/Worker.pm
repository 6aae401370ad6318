package Linux::Event::_Pool::Worker;

# The life of one worker of a Pool, in its own process. It serves calls until its socket is closed.

use v5.36;

use Errno  qw(EINTR);
use POSIX  ();
use Socket qw(MSG_NOSIGNAL);

use Linux::Event::_Core::Native      qw(call_runtime);
use Linux::Event::_Pool::Message     qw(decode encode);
use Linux::Event::_Worker::Awaitable qw(awaited);
use Linux::Event::_Worker::Fork      qw(die_with_parent);

our $VERSION = '0.300';

# Returns the exit code.
sub run ($options, $socket) {

    # The fork may come from anywhere in the program, under any `local`.
    local ($_, $/, $\, $,, $") = (undef, "\n", undef, undef, ' ');
    my @handled = grep { !/\A__/ && ($SIG{$_} || 'IGNORE') ne 'IGNORE' } keys %SIG;
    local @SIG{@handled} = ('DEFAULT') x @handled;

    _send($socket, eval { _start($options, $socket); 1 } ? ['ready'] : [broken => "$@" =~ s/\s+\z//r]);
    while (defined(my $request = _receive($socket))) {
        my $reply = _serve($options->{work}, $request);
        Linux::Event::_Core::Native::flush_all_output();
        _send($socket, $reply);
    }
    return 0;
}

# In a process group of its own, Ctrl-C does not reach it, and a kill reaches its children.
sub _start ($options, $socket) {
    POSIX::setpgid(0, 0);
    call_runtime('worker.disconnect', [map { fileno($_) // () } $socket, $options->{keep_handles}->@*]);
    awaited(undef, scalar $options->{on_start}->()) if $options->{on_start};
    die_with_parent();
    return;
}

sub _serve ($work, $request) {
    my ($arguments, $reason) = decode($request);
    return [broken => "could not read the arguments: $reason"] if !$arguments;
    return eval { [result => awaited(undef, $work->(@$arguments))] } // [died => $@];
}

sub _send ($socket, $reply) {
    my ($bytes, $reason) = encode($reply);
    ($bytes) = encode(
        $reply->[0] eq 'died' ? [died => "$reply->[1]"] : [broken => "could not send the result: $reason"])
        if !defined $bytes;
    $bytes = pack 'N/a*', $bytes;
    while (length $bytes) {
        my $count = send $socket, $bytes, MSG_NOSIGNAL;
        return if !defined $count && $! != EINTR;
        substr $bytes, 0, $count // 0, '';
    }
    return;
}

# Undef at the end. The Pool sends one call at a time, so no read goes past a message.
sub _receive ($socket) {
    my ($bytes, $missing) = ('', 1 << 16);
    while ($missing > 0) {
        my $count = sysread $socket, $bytes, $missing, length $bytes;
        return undef                                       if defined $count ? !$count : $! != EINTR;
        $missing = 4 + unpack('N', $bytes) - length $bytes if length $bytes >= 4;
    }
    return substr $bytes, 4;
}

1;

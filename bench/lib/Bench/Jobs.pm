package Bench::Jobs;

# Measures one job on one of Bench::Frameworks. Each returns a hash whose `cpu` is the seconds per operation.

use v5.36;

use Bench::Harness qw(cpu_seconds isolated start_server wall_seconds);
use Exporter       qw(import);
use IO::Socket::INET;
use List::Util  qw(shuffle);
use POSIX       qw(ceil);
use Socket      qw(AF_UNIX IPPROTO_TCP MSG_DONTWAIT MSG_WAITALL SOCK_STREAM SOMAXCONN TCP_NODELAY);
use Time::HiRes qw(CLOCK_MONOTONIC clock_gettime);

our @EXPORT_OK = qw(echo exchange latency lines paced_latency stream_churn timer_churn);

my $MESSAGE   = 'x' x 63 . "\n";
my $PIPELINED = 64;

# A client that waits in the order in which a server answers must be woken for each reply, at the server's
# cost. Loops differ in that order, so the replies are awaited in a random one.
sub exchange ($message, @clients) {
    syswrite $_, $message for @clients;
    for my $client (shuffle @clients) {
        recv $client, my $reply, length $message, MSG_WAITALL;
        die "the server sent a wrong reply\n" if $reply ne $message;
    }
}

# A server and its clients, after one exchange: until then it may still be setting up.
sub _connected ($framework, $backend, $job, $count) {
    my $server = start_server(sub ($ready) {
        $framework->{select}->($backend);
        my $listener = IO::Socket::INET->new(LocalAddr => '127.0.0.1', Listen => SOMAXCONN) or die "$@\n";
        setsockopt $listener, IPPROTO_TCP, TCP_NODELAY, 1;
        $ready->($listener->sockport);
        my @sockets = map { scalar $listener->accept } 1 .. $count;
        $_->blocking(0) for @sockets;
        $framework->{$job}->(@sockets);
    });
    my @clients = map { $server->connect } 1 .. $count;
    exchange($MESSAGE, @clients);
    return ($server, @clients);
}

sub _served ($job, $per_write, $framework, $backend, $options) {
    my ($server, @clients) = _connected($framework, $backend, $job, $options->{connections});
    my $rounds = ceil($options->{messages} / @clients / sqrt $per_write);
    my $seconds =
        $server->cpu_seconds_during(sub { exchange($MESSAGE x $per_write, @clients) for 1 .. $rounds });
    $server->stop;
    return { cpu => $seconds / ($rounds * @clients * $per_write) };
}

sub echo  (@subject) { _served(echo  => 1,          @subject) }
sub lines (@subject) { _served(lines => $PIPELINED, @subject) }

# One message at a time, so that no reply waits behind another.
sub latency ($framework, $backend, $options) {
    my ($server, @clients) = _connected($framework, $backend, 'echo', $options->{connections});
    my @seconds = map {
        my $client = $clients[$_ % @clients];
        wall_seconds(sub { exchange($MESSAGE, $client) })
    } 1 .. $options->{pings};
    $server->stop;
    return _percentiles(@seconds);
}

sub _percentiles (@seconds) {
    my @sorted = sort { $a <=> $b } @seconds;
    return { map { ("p$_" => $sorted[$#sorted * $_ / 100]) } 50, 99 };
}

# Sends at a fixed rate, and times each reply from when its message was due.
sub paced_latency ($framework, $backend, $options) {
    my ($server, @clients)       = _connected($framework, $backend, 'echo', $options->{connections});
    my ($count, $sent, @seconds) = (ceil($options->{rate} * $options->{seconds}), 0);
    my ($start, $reply)          = (clock_gettime(CLOCK_MONOTONIC), '');
    while (@seconds < $count) {
        my $elapsed = clock_gettime(CLOCK_MONOTONIC) - $start;
        die "the server fell behind\n" if $elapsed > $options->{seconds} + 30;
        syswrite $clients[$sent++ % @clients], $MESSAGE
            if $sent < $count && $sent <= $elapsed * $options->{rate};
        next if @seconds == $sent;
        recv $clients[@seconds % @clients], my $part, length($MESSAGE) - length $reply, MSG_DONTWAIT;
        next                                  if length($reply .= $part // '') < length $MESSAGE;
        die "the server sent a wrong reply\n" if $reply ne $MESSAGE;
        push @seconds, clock_gettime(CLOCK_MONOTONIC) - $start - @seconds / $options->{rate};
        $reply = '';
    }
    $server->stop;
    return _percentiles(@seconds);
}

# Bounded by time, since some timer queues take a thousand times longer than others.
# Makes a stream object on a socket, and closes both. Making the socket is not counted.
sub stream_churn ($framework, $backend, $options) {
    return isolated(sub {
        $framework->{select}->($backend);
        my ($seconds, $count) = (0, 0);
        while ($seconds < $options->{seconds}) {
            my @sockets = map {
                socketpair my $near, my $far, AF_UNIX, SOCK_STREAM, 0 or die "socketpair: $!";
                ($near, $far);
            } 1 .. 100;
            $seconds += cpu_seconds(sub { $framework->{adopt}->(\@sockets) });
            $count   += @sockets;
            die "a socket was left open\n" if grep { defined fileno $_ } @sockets;
        }
        return { cpu => $seconds / $count };
    });
}

sub timer_churn ($framework, $backend, $options) {
    return isolated(sub {
        $framework->{select}->($backend);
        srand 1;
        my @active = map { $framework->{timer}->(3600 + 3600 * $_ / $options->{active}) }
            reverse 1 .. $options->{active};
        my @delays = map { 3600 + rand 3600 } 1 .. 200;
        my ($seconds, $count) = (0, 0);
        while ($seconds < $options->{seconds}) {
            $seconds += cpu_seconds(sub { $framework->{churn}->(\@delays) });
            $count   += @delays;
        }
        return { cpu => $seconds / $count };
    });
}

1;

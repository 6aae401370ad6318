use v5.36;

use Errno qw(ECONNREFUSED ENOENT ETIMEDOUT);
use POSIX ();
use Test::More;

use lib 't/lib';
use Local::Sockets qw(
    accept_from bound_to_one_port error_is fill_backlog has_ipv6 is_readable listening_socket now
    port_of recording
);
use Local::Test qw(fd_count loop_sleeps skip_under_valgrind wait_for);

use Local::Resolver;
use Linux::Event::IO::Sock::Stream;
use Linux::Event::Loop;
use Linux::Event::Timer;

my $loop = Linux::Event::Loop->new;

package Tracing {
    use parent -norequire, 'Linux::Event::IO::Sock::Stream';

    sub configure_socket ($self, $fh, $role, $address) {
        push $self->{tried}->@*,    $address->host;
        push $self->{tried_at}->@*, main::now;
        die "not this one\n" if $self->data;
    }
    sub on_ready ($self)         { $self->{done} = 'ready' }
    sub on_error ($self, $error) { $self->{done} = 'error' }
    sub on_data  ($self, $bytes) { }
}

# Makes up a name that gets this answer, and no other.
sub name_for (%answer) {
    state $count = 0;
    my $name = 'host' . ++$count . '.test';
    Local::Resolver::script($name, %answer);
    return $name;
}

sub start ($name, $socket, @options) {
    return Tracing->connect(loop => $loop, host => $name, port => port_of($socket), @options);
}

sub outcome (@arguments) {
    my $stream = start(@arguments);
    wait_for $loop, sub { $stream->{done} };
    return $stream->close;
}

sub other_threads () {
    return grep { !m{/$$\z} } glob "/proc/$$/task/*";
}

my $server = listening_socket;

subtest 'lookup threads start on demand' => sub {
    outcome('127.0.0.1', $server);
    is scalar other_threads, 0, 'a literal starts none';
};

subtest 'a name connects to its address' => sub {
    my $stream = outcome(name_for(addresses => ['127.0.0.1']), $server);
    is $stream->{done},     'ready',     'connected';
    is $stream->peer->host, '127.0.0.1', 'the peer is numeric';
};

subtest 'the hosts file counts' => sub {
    open my $hosts, '<', '/etc/hosts' or plan skip_all => "/etc/hosts: $!";
    plan skip_all => '/etc/hosts does not list localhost'
        if !grep { /\A127\.0\.0\.1\s(?:[^#]*\s)?localhost(?:\s|\z)/ } readline $hosts;
    my @hosts = ('127.0.0.1', has_ipv6() ? '::1' : ());
    my @ours  = bound_to_one_port @hosts;
    listen $ours[0], 1;
    is outcome('localhost', $ours[0])->peer->host, '127.0.0.1', 'localhost connects';
};

subtest 'a failed lookup' => sub {
    my $name = name_for(error => 'no such name');
    error_is outcome($name, $server)->last_error, 'resolve/resolve',
        errno            => ENOENT,
        message          => 'no such name',
        resolver_message => 'no such name',
        host             => $name,
        port             => port_of($server),
        attempts         => 0;
};

subtest 'an empty answer' => sub {
    error_is outcome(name_for(addresses => []), $server)->last_error, 'resolve/resolve',
        errno    => ENOENT,
        attempts => 0;
};

subtest 'when every address fails, the Error counts them, and no attempt waited for its turn' => sub {
    my @hosts    = map { "127.0.0.$_" } 1 .. 60;
    my @refusing = bound_to_one_port @hosts;
    my $name     = name_for(addresses => \@hosts);

    # At 250 ms each they would outlast the timeout.
    my $stream = outcome($name, $refusing[0], timeout => 10);
    error_is $stream->last_error, 'connect/connect', errno => ECONNREFUSED, host => $name, attempts => 60;
    is_deeply $stream->{tried}, \@hosts, 'in the order of the answer';
};

subtest 'the first address that connects is the last one tried' => sub {
    my @hosts   = qw(127.0.0.2 127.0.0.3 127.0.0.4);
    my @sockets = bound_to_one_port @hosts;
    listen $_, 1 for @sockets[1, 2];
    my $stream = start(name_for(addresses => \@hosts), $sockets[0]);
    wait_for $loop, sub { $stream->{done} };
    my $tried = $stream->{tried}->@*;
    $loop->run_for(0.3);
    is $stream->peer->host,         '127.0.0.3', 'the refusal is passed over';
    is scalar $stream->{tried}->@*, $tried,      'no attempt starts afterwards';
    $stream->close;
};

subtest 'families alternate, led by the first result' => sub {
    plan skip_all => 'cannot bind ::1' if !has_ipv6;
    my ($two, $three, $four, $six) = my @hosts = qw(127.0.0.2 127.0.0.3 127.0.0.4 ::1);
    my @refusing = bound_to_one_port @hosts;
    my $mapped   = "::ffff:$four";
    my $order    = sub (@answer) { outcome(name_for(addresses => \@answer), $refusing[0])->{tried} };
    is_deeply $order->($two, $three,  $four, $six),   [$two, $six, $three,  $four],  'IPv4 first';
    is_deeply $order->($six, $mapped, $two,  $three), [$six, $two, $mapped, $three], 'IPv6 first';
};

subtest 'local options follow the family' => sub {
    plan skip_all => 'cannot bind ::1' if !has_ipv6;
    my @sockets = bound_to_one_port '::1', '127.0.0.1';
    listen $_, 5 for @sockets;
    my $name = name_for(addresses => ['::1', '127.0.0.1']);
    is_deeply outcome($name, $sockets[0], local_host => '127.0.0.1')->{tried}, ['127.0.0.1'],
        'local_host skips the other family';

    my $stream = outcome($name, $sockets[0], local_port => port_of($sockets[0]));
    error_is $stream->last_error, 'socket_configuration/bind', option => 'local_port';
    is_deeply $stream->{tried}, ['::1'], 'a failed bind ends the whole connect';
};

subtest 'a failure while configuring ends the whole connect' => sub {
    my @sockets = bound_to_one_port my @hosts = qw(127.0.0.2 127.0.0.3);
    my $name    = name_for(addresses => \@hosts);
    my $stream  = outcome($name, $sockets[0], data => 'die in the hook');
    error_is $stream->last_error, 'socket_configuration/configure_socket';
    is_deeply $stream->{tried}, ['127.0.0.2'], 'the second address is not tried';

    $stream = outcome($name, $sockets[0], keepalive_count => 1000);
    error_is $stream->last_error, 'socket_configuration/setsockopt', option => 'keepalive_count';
    is $stream->{tried}, undef, 'options come before the hook';
};

subtest 'a silent address is overtaken after 250 ms' => sub {
    my ($silent, $open) = bound_to_one_port my @hosts = qw(127.0.0.2 127.0.0.3);
    my $filler = fill_backlog $silent;
    listen $open, 1;
    my $descriptors = fd_count;
    my $started     = now;
    my $stream      = start(name_for(addresses => \@hosts), $open, timeout => 0);
    wait_for $loop, sub { $stream->{done} };
    is $stream->peer->host, '127.0.0.3', 'the second address wins';
    cmp_ok $stream->{tried_at}[1] - $started, '>=', 0.25, 'it did not start early';
    is fd_count, $descriptors + 1, 'the loser is closed';
    $stream->close;
};

subtest 'an earlier attempt keeps running, and may still win' => sub {
    my @silent      = bound_to_one_port my @hosts = qw(127.0.0.2 127.0.0.3);
    my @fillers     = map { fill_backlog $_ } @silent;
    my $descriptors = fd_count;
    my $stream      = start(name_for(addresses => \@hosts), $silent[0], timeout => 0);
    wait_for $loop, sub { ($stream->{tried} // [])->@* == 2 };
    is fd_count, $descriptors + 2, 'two attempts are open';

    accept_from $loop, $silent[0];
    wait_for $loop, sub { $stream->{done} };
    is $stream->peer->host, '127.0.0.2',      'the first wins when the kernel repeats its SYN';
    is fd_count,            $descriptors + 1, 'the second is closed';
    $stream->close;
};

subtest 'close and the timeout end every attempt' => sub {
    my @silent      = bound_to_one_port my @hosts = qw(127.0.0.2 127.0.0.3);
    my @fillers     = map { fill_backlog $_ } @silent;
    my $name        = name_for(addresses => \@hosts);
    my $descriptors = fd_count;
    my $closed      = start($name, $silent[0], timeout => 0);
    my $expired     = outcome($name, $silent[0], timeout => 0.4);
    error_is $expired->last_error, 'timeout/connect', attempts => scalar(($expired->{tried} // [])->@*);
    $closed->close;
    is fd_count, $descriptors, 'no descriptor is left';
};

subtest 'a slow lookup leaves the Loop live' => sub {
    my $stream = start(name_for(addresses => ['127.0.0.1'], delay => 0.5), $server);
    is $stream->state, 'connecting', 'connect returns at once';
    my $state_at_timer;
    Linux::Event::Timer->new(
        loop     => $loop,
        after    => 0,
        on_timer => sub (@) { $state_at_timer = $stream->state }
    );
    loop_sleeps $loop;
    is $state_at_timer, 'connecting', 'a Timer fires meanwhile';
    wait_for $loop, sub { $stream->{done} };
    is $stream->{done}, 'ready', 'then it connects';
    $stream->close;
};

subtest 'an answer that comes after close is dropped' => sub {
    my $quiet = listening_socket;
    my ($events, %callbacks) = recording;
    my $name   = name_for(addresses => ['127.0.0.1'], delay => 0.05);
    my $closed = start($name, $quiet, %callbacks)->close;
    is outcome(name_for(addresses => ['127.0.0.1'], delay => 0.15), $server)->{done}, 'ready',
        'a later lookup works';
    is_deeply $events, ['close'], 'only on_close ran';
    ok !is_readable($quiet), 'nothing connected';
};

subtest 'many lookups at once each get their own answer' => sub {
    my @hosts   = map { "127.0.0.$_" } 1 .. 40;
    my @sockets = map { listening_socket $_ } @hosts;
    my @streams =
        map { start(name_for(addresses => [$hosts[$_]], delay => $_ % 3 / 100), $sockets[$_]) } keys @hosts;
    wait_for $loop, sub {
        !grep { !$_->{done} } @streams;
    };
    is_deeply [map { $_->close->peer->host } @streams], \@hosts, 'every Stream reached its address';
};

# From here on a thread is stuck in a lookup, which must not keep the program from ending.
subtest 'the timeout covers the lookup' => sub {
    my $name = name_for(addresses => ['127.0.0.1'], delay => 600);
    error_is outcome($name, $server, timeout => 0.05)->last_error, 'timeout/connect',
        errno    => ETIMEDOUT,
        host     => $name,
        attempts => 0;
    is outcome(name_for(addresses => ['127.0.0.1']), $server)->{done}, 'ready',
        'other lookups pass the stuck one';
};

sub blocked_signals ($task) {
    open my $status, '<', "$task/status" or return;    # an idle thread may have ended
    my ($mask) = map { /\ASigBlk:\s+(\w+)/ } readline $status;
    return scalar reverse unpack 'B*', pack 'H*', $mask;
}

subtest 'lookup threads block every signal' => sub {
    skip_under_valgrind 'keeps a signal for itself';

    # KILL and STOP cannot be blocked, and the C library keeps those from 32 to SIGRTMIN.
    my @blockable = grep { $_ != POSIX::SIGKILL && $_ != POSIX::SIGSTOP } 1 .. 31, POSIX::SIGRTMIN .. 64;

    # The earlier stuck lookup may have been cancelled before a thread took it.
    my $stuck = start(name_for(addresses => ['127.0.0.1'], delay => 600), $server);
    wait_for $loop, sub { scalar(() = other_threads) };
    my @masks = map { blocked_signals($_) } other_threads;
    ok scalar @masks, 'there is a lookup thread';
    for my $mask (@masks) {
        is_deeply [grep { !substr $mask, $_ - 1, 1 } @blockable], [], 'no signal is open';
    }
    is substr(blocked_signals("/proc/$$/task/$$"), POSIX::SIGUSR1 - 1, 1), 0,
        'the Perl thread still takes them';
    $stuck->close;
};

done_testing;

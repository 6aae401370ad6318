use v5.36;
use lib 't/lib';

use Errno qw(ECONNREFUSED EMSGSIZE ENOBUFS);
use IO::Socket::IP;
use Linux::Event::IO::Sock::Dgram;
use Local::Loop    ();
use Local::Sockets qw(socket_path);
use Local::Test    qw(exception loop_sleeps wait_for);
use Socket         qw(AF_UNIX MSG_DONTWAIT SOCK_DGRAM pack_sockaddr_un);
use Test::More;

my $DGRAM = 'Linux::Event::IO::Sock::Dgram';
my @QUIET = (on_datagram => sub (@) { });
my $loop  = Linux::Event::Loop->new;

sub unix_peer () {
    socket my $socket, AF_UNIX, SOCK_DGRAM, 0 or die "socket: $!";
    bind $socket, pack_sockaddr_un(socket_path) or die "bind: $!";
    return ($socket, Linux::Event::Address->new(getsockname $socket));
}

sub received ($socket) {
    my @packets;
    while (defined recv $socket, my $packet, 1 << 16, MSG_DONTWAIT) { push @packets, $packet }
    return @packets;
}

sub closed_port () { IO::Socket::IP->new(LocalHost => '127.0.0.1', Proto => 'udp')->sockport }

for my $when ('in the callback', 'during a pause') {
    subtest "detach $when loses no packet that was read" => sub {
        socketpair my $near, my $far, AF_UNIX, SOCK_DGRAM, 0 or die "socketpair: $!";
        send $far, $_, 0 for 1 .. 3;
        my @log;
        my $dgram = $DGRAM->new(
            loop        => $loop,
            fh          => $near,
            on_datagram => sub ($self, $payload, $) {
                $when =~ /pause/ ? $self->pause_read : $self->detach if $payload == 1;
                push @log, $payload;
            }
        );
        wait_for $loop, sub { @log };
        $dgram->detach if $when =~ /pause/;
        send $far, 4, 0;
        Scalar::Util::weaken($dgram);
        wait_for $loop, sub { !$dgram };
        is "@log", '1 2 3', 'in order, and then the Loop lets go';
        is_deeply [received($near)], [4], 'later ones stay in the socket';
    };
}

for my $case (['0.0.0.0', '127.0.0.2'], ['*', '127.0.0.2'], ['::', '127.0.0.2'], ['::', '::1']) {
    my ($wildcard, $target) = @$case;
    subtest "bound to $wildcard, the answer comes from $target" => sub {
        plan skip_all => 'needs IPv6'
            if $wildcard eq '::' && !IO::Socket::IP->new(LocalHost => '::1', Proto => 'udp');
        my ($sender, @answers);
        my $server = $DGRAM->new(
            loop => $loop,
            host => $wildcard,
            port => 0,
            $wildcard eq '::' ? (v6only => 0) : (),
            on_datagram => sub ($self, $, $peer) { $self->send('now', to => $sender = $peer) },
        );
        my $client =
            IO::Socket::IP->new(PeerHost => $target, PeerPort => $server->local->port, Proto => 'udp');
        $client->send('');
        wait_for $loop, sub { $sender };
        $server->send('later', to => $sender);
        wait_for $loop, sub { push(@answers, received($client)) == 2 };
        is "@answers",               'now later',                     'a connected client accepts both';
        is $sender->port,            $client->sockport,               'the Address is that of the sender';
        is length $sender->sockaddr, length $server->local->sockaddr, 'and packs as usual';
        $server->close;
    };
}

for my $size (8, 30_000) {
    subtest "a full Unix peer holds up no other: packets of $size bytes" => sub {
        my ($slow, $to_slow, $quick, $to_quick) = (unix_peer, unix_peer);
        my $dgram = $DGRAM->new(loop => $loop, @QUIET, unix => socket_path);
        my $count = 0;
        $dgram->send(pack("A$size", ++$count), to => $to_slow) while $dgram->pending_datagrams < 5;
        $dgram->send('hello',                  to => $to_quick);
        is_deeply [received($quick)], ['hello'], 'the other gets its packet';
        loop_sleeps $loop;
        my @late;
        wait_for $loop, sub { push(@late, received($slow)) == $count };
        is_deeply [map { 0 + $_ } @late], [1 .. $count], 'the full one gets its own, in order';
        $dgram->close;
    };
}

subtest 'a packet that can never leave is reported, and the next one leaves' => sub {
    my ($peer, $to, @errors) = unix_peer;
    my $dgram = $DGRAM->new(
        @QUIET,
        unix              => socket_path,
        max_datagram_size => 8 << 20,
        send_buffer       => 8 << 20,
        on_error          => sub ($, $error) { push @errors, $error },
    );
    $loop->add($dgram);
    my $force_send_buffer = 32;    # It passes the system's limit, given the privilege.
    setsockopt $dgram->fh, Socket::SOL_SOCKET, $force_send_buffer, 8 << 20;
    $dgram->send($_, to => $to) for 'x' x (5 << 20), 'small';
    is_deeply [received($peer)], ['small'], 'the small one';
    is scalar(grep { $_->errno == ENOBUFS || $_->errno == EMSGSIZE } @errors), 1, 'one error';
    like $errors[0], qr/\Q${\ $to->path}/, 'which names the peer';
    $dgram->close;
};

subtest 'every refusal of a queued packet is reported' => sub {
    my ($port, @errors) = closed_port;
    my $dgram = $DGRAM->connect(
        @QUIET,
        host     => '127.0.0.1',
        port     => $port,
        on_error => sub ($, $error) { push @errors, $error }
    );
    $dgram->send($_) for 1 .. 3;
    $loop->add($dgram);
    wait_for $loop, sub { @errors == 3 };
    is_deeply [map { [$_->errno, / for (.*)/] } @errors], [([ECONNREFUSED, "127.0.0.1:$port"]) x 3],
        'with the peer';
    ok $dgram->is_active, 'and the socket stays open';
    $dgram->close;
};

subtest 'detach says how many queued packets it drops' => sub {
    my ($peer, $to, @warnings) = unix_peer;
    local $SIG{__WARN__} = sub ($text) { push @warnings, $text };
    my $dgram = $DGRAM->new(@QUIET, unix => socket_path);
    $dgram->send('x', to => $to) while $dgram->pending_datagrams < 2;
    $dgram->detach;
    like "@warnings", qr/\Adetach\(\): queued packets were not sent: 2 at \Q${\ __FILE__}\E/, 'in a warning';
};

subtest 'the queue of an unconnected socket has a limit' => sub {
    for my $source ([unix => socket_path], [fh => (unix_peer)[0]]) {
        my ($peer, $to, $error) = unix_peer;
        my $dgram = $DGRAM->new(@QUIET, @$source, on_error => sub ($, $seen) { $error = $seen });
        $error or $dgram->send('x' x 65_000, to => $to) for 1 .. 1100;
        is $error && $error->limit, 64 << 20, "of 64 MiB, with $source->[0]";
    }
};

subtest 'a Dgram that has failed may still be used' => sub {
    my $reports = 0;
    my $dgram =
        $DGRAM->connect(loop => $loop, @QUIET, unix => socket_path, on_error => sub (@) { $reports++ });
    is_deeply [$dgram->state, $dgram->send('x'), $dgram->send_buffer(4096)], ['failed', undef, undef],
        'to no effect';
    is $reports, 1, 'and reports once';
};

subtest 'a socket that is its own peer by chance counts as refused' => sub {
    @Local::Unlucky::ISA = ($DGRAM);

    sub Local::Unlucky::configure_socket ($, $fh, $, $target) {
        bind $fh, $target->sockaddr or die "bind: $!";
    }
    my @place = (host => '127.0.0.1', port => closed_port);
    my $dgram = Local::Unlucky->connect(loop => $loop, @place, @QUIET, on_error => sub (@) { });
    is $dgram->last_error && $dgram->last_error->errno, ECONNREFUSED, 'the error';
};

subtest 'a configure_socket that dies is fatal' => sub {
    @Local::Picky::ISA = ($DGRAM);
    sub Local::Picky::configure_socket (@) { die "no\n" }
    my $error = exception sub { Local::Picky->new(@QUIET, host => '127.0.0.1', port => 0) };
    is_deeply [map { $error->$_ } qw(operation fatal host)], ['configure_socket', 1, '127.0.0.1'], 'in new';
};

done_testing;

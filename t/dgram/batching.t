use v5.36;
use lib 't/lib';

use Errno qw(EACCES ECONNREFUSED);
use IO::Socket::IP;
use Linux::Event::IO::Sock::Dgram;
use Local::Loop    ();
use Local::Sockets ();
use Local::Test    qw(exception in_child refused wait_for);
use Socket         qw(IPPROTO_IP MSG_DONTWAIT inet_aton pack_sockaddr_in);
use Test::More;

my $DGRAM      = 'Linux::Event::IO::Sock::Dgram';
my $IP_RECVERR = 11;

sub udp (%options)       { IO::Socket::IP->new(LocalHost => '127.0.0.1', Proto => 'udp', %options) // die $@ }
sub address_of ($socket) { Linux::Event::Address->new(getsockname $socket) }

sub received ($socket) {
    my @packets;
    while (defined recv $socket, my $packet, 1 << 16, MSG_DONTWAIT) { push @packets, $packet }
    return @packets;
}

# A server that has the packets 1 to $count waiting, and their sender.
sub served ($count, %options) {
    my $loop   = Linux::Event::Loop->new;
    my $server = $DGRAM->new(loop => $loop, $options{fh} ? () : (host => '127.0.0.1', port => 0), %options);
    my $client = udp(PeerHost => '127.0.0.1', PeerPort => $server->local->port);
    $client->send($_) for 1 .. $count;
    return ($loop, $server, $client);
}

# For each of three requests, how many replies had arrived when its own `send` returned.
sub arrivals (%options) {
    my ($loop, $server, $client, @seen, @replies);
    ($loop, $server, $client) = served(
        3, %options,
        on_datagram => sub ($self, $payload, $peer) {
            $self->send($payload, to => $peer);
            push @seen, push @replies, received($client);
        }
    );
    wait_for $loop, sub { push(@replies, received($client)) == 3 };
    is "@replies", '1 2 3', 'all arrive, in order';
    return "@seen";
}

like arrivals(), qr/\A0 /, 'a reply waits while more requests of the same read do';
is arrivals(write_coalescing => 'off'), '1 2 3', "'off' sends inside the call";
is arrivals(max_pending_bytes => 1, high_watermark => 0, low_watermark => 0), '1 2 3',
    'so does a socket whose queue could not take the batch';
refused sub {
    served(0, on_datagram => sub (@) { }, write_coalescing => 'yes');
}, 'replies, turn or off';

subtest 'a lone reply leaves inside the call' => sub {
    my ($loop, $server, $client, $seen);
    ($loop, $server, $client) = served(1,
        on_datagram => sub ($self, $, $peer) { $self->send('x', to => $peer); $seen = [received($client)] });
    wait_for $loop, sub { $seen };
    is_deeply $seen, ['x'], 'it had arrived';
};

subtest 'packets of any size and number keep their order' => sub {
    my @sizes = (0, 9000, (1) x 70, (5000) x 8);
    my ($loop, $server, $client) = served(2,
        on_datagram => sub ($self, $n, $peer) { $self->send('x' x $_, to => $peer) for $n == 1 ? @sizes : 2 }
    );
    my @replies;
    wait_for $loop, sub { push(@replies, received($client)) == @sizes + 1 };
    is_deeply [map { length } @replies], [@sizes, 2], 'as sent';
};

subtest 'batched replies come from the address that each peer wrote to' => sub {
    my $loop   = Linux::Event::Loop->new;
    my $server = $DGRAM->new(
        loop        => $loop,
        host        => '0.0.0.0',
        port        => 0,
        bind_device => Local::Sockets::can_bind_device() ? 'lo' : undef,
        on_datagram => sub ($self, $payload, $peer) { $self->send($payload, to => $peer) }
    );
    my @clients = map { udp(PeerHost => "127.0.0.$_", PeerPort => $server->local->port) } 1 .. 3;
    $clients[$_]->send($_) for keys @clients;
    my @replies;
    wait_for $loop, sub {
        push(@replies, map { received($_) } @clients) == 3;
    };
    is "@replies", '0 1 2', 'so each connected client accepts its own';
};

my %releases = (
    (map { $_ => $_ } qw(close detach pause_read pending_bytes pending_datagrams fh fd)),
    'a nested turn' => sub ($self) { $self->loop->turn(0) },
    'system'        => sub ($) { system 'true' },
);
for my $name (sort keys %releases) {
    my ($loop, $server, $client, $seen);
    ($loop, $server, $client) = served(
        2,
        on_datagram => sub ($self, $payload, $peer) {
            return if $payload != 1;
            $self->send('x', to => $peer);
            my $release = $releases{$name};
            $self->$release;
            $seen = [received($client)];
        }
    );
    wait_for $loop, sub { $seen };
    is_deeply $seen, ['x'], "a held reply leaves before $name";
}

subtest 'a held reply leaves when an exception ends the drive' => sub {
    my ($loop, $server, $client) =
        served(2, on_datagram => sub ($self, $, $peer) { $self->send('x', to => $peer); die "stop\n" });
    is exception(sub { $loop->run_for(30) }), "stop\n", 'the exception';
    is_deeply [received($client)], ['x'], 'the reply';
};

for my $end ('exit', 'POSIX::_exit(0)', 'exec "true"', 'fork || exit; wait; exit') {
    my $witness = udp();
    my ($status, $output) = in_child(<<~"PERL", $witness->sockport);
        use Linux::Event::Loop; use Linux::Event::IO::Sock::Dgram; use Socket;
        my (\$loop, \$to) = (Linux::Event::Loop->new, pack_sockaddr_in(shift, inet_aton('127.0.0.1')));
        my \$server = $DGRAM->new(loop => \$loop, host => '127.0.0.1', port => 0,
            on_datagram => sub (\$self, @) { \$self->send('x', to => Linux::Event::Address->new(\$to)); $end });
        \$server->send(\$_, to => \$server->local) for 1, 2;
        \$loop->run;
        PERL
    is_deeply [$status, $output, received($witness)], [0, '', 'x'], "a held reply leaves once at $end";
}

# Without `broadcast`, the kernel rejects a packet for the loopback network's broadcast address.
my $forbidden = Linux::Event::Address->new(pack_sockaddr_in(9, inet_aton('127.255.255.255')));

for my $bad (1 .. 3) {
    my (@errors, @replies);
    my ($loop, $server, $client) = served(
        3,
        on_datagram => sub ($self, $n, $peer) { $self->send($n, to => $n == $bad ? $forbidden : $peer) },
        on_error    => sub ($,     $error) { push @errors, $error },
    );
    wait_for $loop, sub { push(@replies, received($client)) == 2 && @errors };
    is_deeply [@replies, map { $_->errno } @errors], [(grep { $_ != $bad } 1 .. 3), EACCES],
        "packet $bad of a batch is rejected: that is reported, and the others leave";
}

subtest 'a rejection is reported even if the Dgram is closed first' => sub {
    my @log;
    my ($loop, $server, $client) = served(
        2,
        on_datagram => sub ($self, @) { $self->send('x', to => $forbidden); $self->close },
        on_error    => sub ($,     $error) { push @log, $error->errno },
        on_close    => sub ($) { push @log, 'close' },
    );
    wait_for $loop, sub { $server->is_terminal };
    is_deeply \@log, [EACCES, 'close'], 'before on_close';
};

subtest 'a batch swallows no pending error' => sub {
    my ($socket, $closed, @errors) = (udp(), address_of(udp()));
    setsockopt $socket, IPPROTO_IP, $IP_RECVERR, 1 or die "setsockopt: $!";
    my ($loop, $server, $client) = served(
        2,
        fh          => $socket,
        on_datagram => sub ($self, $n, $peer) { $self->send($n, to => $n == 1 ? $closed : $peer) },
        on_error    => sub ($,     $error) { push @errors, $error },
    );
    wait_for $loop, sub { @errors };
    is $errors[0]->errno, ECONNREFUSED, 'with IP_RECVERR';
};

subtest "'turn' batches what any callback sends" => sub {
    my ($loop, $server, $client) = served(0, on_datagram => sub (@) { }, write_coalescing => 'turn');
    my @seen;
    $loop->defer(sub (@) { $server->send('x', to => address_of($client)); push @seen, [received($client)] });
    wait_for $loop, sub { @seen };
    is_deeply [@seen, [received($client)]], [[], ['x']], 'until the turn ends';
};

done_testing;

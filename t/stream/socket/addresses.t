use v5.36;
use lib 't/lib';

use Errno qw(ECONNREFUSED);
use IO::Socket::INET;
use Linux::Event::IO::Sock;
use Linux::Event::IO::Sock::Dgram;
use Linux::Event::IO::Sock::Listener;
use Local::Loop    ();
use Local::Sockets qw(socket_path);
use Local::Test    qw(exception refused wait_for);
use Socket         qw(AF_INET6 AF_UNIX SOCK_DGRAM SOCK_STREAM inet_pton pack_sockaddr_in6 pack_sockaddr_un);
use Test::More;

my ($DGRAM, $LISTENER, $STREAM) = map { "Linux::Event::IO::Sock::$_" } qw(Dgram Listener Stream);
my @DGRAM  = (on_datagram => sub (@) { });
my @STREAM = (on_data     => sub (@) { });
my $loop   = Linux::Event::Loop->new;

sub bound_at ($path, $type) {
    socket my $socket, AF_UNIX, $type, 0 or die "socket: $!";
    bind $socket, pack_sockaddr_un($path) or die "bind: $!";
    return $socket;
}

my $server = bound_at(my $server_path = socket_path, SOCK_DGRAM);
my %BIND   = (
    Listener   => sub ($path, @options) { $LISTENER->new(unix => $path, stream => {@STREAM}, @options) },
    Dgram      => sub ($path, @options) { $DGRAM->new(unix => $path, @DGRAM, @options) },
    local_unix => sub ($path, @options) {
        my @ends  = (unix => $server_path, local_unix => $path);
        my $dgram = $DGRAM->connect(loop => $loop, @ends, @DGRAM, on_error => sub (@) { }, @options);
        return $dgram->is_active ? $dgram : die $dgram->last_error->message;
    },
);

for my $name (sort keys %BIND) {
    subtest "$name replaces only a socket file that is abandoned" => sub {
        for my $type (SOCK_STREAM, SOCK_DGRAM) {
            my $owner = bound_at(my $path = socket_path, $type);
            listen $owner, 1;
            refused sub { $BIND{$name}->($path) }, 'already exists', 'a live one is refused';
            $owner->blocking(0);
            ok !accept(my $probe, $owner), 'and sees no connection';
            close $owner;
            refused sub { $BIND{$name}->($path, unlink => $_) }, 'already exists' for 0, 1 == 0;
            is exception(sub { $BIND{$name}->($path)->close }), undef, 'an abandoned one is replaced';
        }
    };
}

package Local::Name {
    use overload '""' => sub ($self, @) { $$self };
}

subtest 'a path names the file that Perl means by it' => sub {
    utf8::upgrade(my $upgraded = "\xe9");
    for my $name (sort keys %BIND) {
        for my $path (map { socket_path . $_ } "\xe9", $upgraded, "\x{263a}") {
            my $socket = $BIND{$name}->(bless \(my $copy = $path), 'Local::Name');
            ok -S $path, $name;
        }
    }
};

subtest 'a host may be an object, and a switch any boolean' => sub {
    my $host     = bless \(my $text = '127.0.0.1'), 'Local::Name';
    my $listener = $LISTENER->new(host => $host, port => 0, reuseport => 1 == 0, stream => {@STREAM});
    my @place    = (loop => $loop, host => $host, local_host => $host, port => $listener->port);
    my $stream   = $STREAM->connect(@place, @STREAM, keepalive => 1 == 1);
    my $dgram    = $DGRAM->connect(@place, @DGRAM, broadcast => 1 == 0);
    wait_for $loop, sub { $stream->peer };
    is_deeply [map { $_->peer->host } $stream, $dgram], [$text, $text], 'the peers';
    is_deeply [$stream->keepalive, $stream->keepalive(1 == 0), $dgram->broadcast], [1, 0, 0], 'the switches';
    $_->close for $stream, $dgram;
};

subtest 'a connection to itself counts as refused' => sub {
    my $port = IO::Socket::INET->new(LocalAddr => '127.0.0.1', Listen => 1)->sockport;
    my ($error, $is_ready);
    $STREAM->connect(
        @STREAM,
        loop       => $loop,
        host       => '127.0.0.1',
        port       => $port,
        local_port => $port,
        on_ready   => sub ($) { $is_ready = 1 },
        on_error   => sub ($, $seen) { $error = $seen },
    );
    wait_for $loop, sub { $error || $is_ready };
    is $error && $error->errno, ECONNREFUSED, 'the error';
    like $error, qr/\Aconnect: .* \(errno=\d+\) for 127\.0\.0\.1:$port\z/, 'names the address';
    ok + IO::Socket::INET->new(LocalAddr => "127.0.0.1:$port", Listen => 1), 'the port is free at once';
};

subtest 'a thrown Error names the place and the line' => sub {
    my $path = socket_path . '/missing/socket';
    for my $name (qw(Listener Dgram)) {
        my $error = exception sub { $BIND{$name}->($path) };
        like $error, qr/\Abind: .* for \Q$path\E at \Q${\ __FILE__}\E line \d+\.\n\z/, $name;
    }
    is + Linux::Event::Error->new(message => 'no', host => '::1', port => 80), 'no for [::1]:80', 'IPv6';
    is + Linux::Event::Error->new(message => 'no /x', path => '/x'), 'no /x', 'nothing twice';
};

subtest 'a link-local host keeps its zone' => sub {
    my $packed  = pack_sockaddr_in6(9, inet_pton(AF_INET6, 'fe80::1'), 1);
    my $address = Linux::Event::Address->new($packed);
    is $address->host, 'fe80::1%1', 'as a number';

    # The hook sees where the socket would go, and stops it there.
    @Local::Spy::ISA = ($DGRAM);
    sub Local::Spy::configure_socket ($self, $, $, $target) { $self->{target} = $target; die "seen\n" }
    my @place = map { $_ => $address->$_ } qw(host port);
    my $spy   = Local::Spy->connect(loop => $loop, @place, @DGRAM, on_error => sub (@) { });
    return note 'no IPv6' if $spy->last_error->operation eq 'socket';
    is $spy->{target}->sockaddr, $packed, 'which connect understands';
};

done_testing;

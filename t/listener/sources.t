use v5.36;

use Errno qw(EADDRINUSE ENODEV);
use Fcntl qw(F_GETFD F_GETFL F_SETFD FD_CLOEXEC O_NONBLOCK);
use POSIX qw(strerror);
use Socket
    qw(AF_INET AF_INET6 AF_UNIX IPPROTO_IPV6 IPPROTO_TCP IPV6_V6ONLY SOL_SOCKET SO_REUSEADDR SO_REUSEPORT TCP_INFO);
use Test::More;

use lib 't/lib';
use Local::Sockets qw(
    accept_from bound_to_one_port can_bind_device client_of dial error_is has_ipv6 int_option
    listening_socket port_of read_bytes socket_path unix_listening_socket
);
use Local::Test qw(exception fd_count);

use Local::Resolver;
use Linux::Event::IO::Sock::Listener;
use Linux::Event::Loop;

my $LISTENER = 'Linux::Event::IO::Sock::Listener';
my $loop     = Linux::Event::Loop->new;
my @echo     = (stream => { on_data => sub ($stream, $bytes) { $stream->write($bytes) } });

sub tcp (@options) { return $LISTENER->new(host => '127.0.0.1', port => 0, @echo, @options) }

sub serves ($listener, $client, %expected) {
    local $Test::Builder::Level = $Test::Builder::Level + 1;
    my %seen = map { $_ => $listener->$_ } qw(host port path family family_number);
    is_deeply \%seen, { host => undef, port => undef, path => undef, %expected }, 'its address';
    is !!$listener->is_unix, $expected{family} eq 'unix', 'is_unix';
    is !!$listener->is_tcp,  $expected{family} ne 'unix', 'is_tcp';
    is $listener->fd,        fileno $listener->fh,        'fd is the number of fh';
    ok fcntl($listener->fh, F_GETFL, 0) & O_NONBLOCK, 'nonblocking';
    ok fcntl($listener->fh, F_GETFD, 0) & FD_CLOEXEC, 'close-on-exec';

    syswrite $client, 'early';
    $loop->add($listener);
    is read_bytes($loop, $client, 5), 'early', 'a client that came before attachment is served';
    $_->close for $listener->connections, $listener;
    is_deeply [$listener->host, $listener->port], [@expected{qw(host port)}], 'host and port outlast close';
}

for my $case (['127.0.0.1', inet => AF_INET], ['::1', inet6 => AF_INET6]) {
    my ($host, $family, $number) = @$case;
    my @address = (host => $host, family => $family, family_number => $number);

    subtest "TCP on $host" => sub {
        plan skip_all => 'cannot bind ::1' if $family eq 'inet6' && !has_ipv6;
        my $listener = tcp(host => $host);
        serves $listener, client_of($listener), @address, port => port_of($listener->fh);
    };

    subtest "an adopted socket on $host" => sub {
        plan skip_all => 'cannot bind ::1' if $family eq 'inet6' && !has_ipv6;
        my $socket = listening_socket $host;
        fcntl $socket, F_SETFD, 0;
        serves $LISTENER->new(fh => $socket, @echo), dial($host, port_of($socket)), @address,
            port => port_of($socket);
    };
}

subtest 'a Unix path' => sub {
    my $path = socket_path;
    serves $LISTENER->new(unix => $path, @echo), dial($path),
        path          => $path,
        family        => 'unix',
        family_number => AF_UNIX;
};

subtest 'an adopted Unix socket' => sub {
    my $path     = socket_path;
    my $listener = $LISTENER->new(fh => unix_listening_socket($path), owns_socket => 1, @echo);
    serves $listener, dial($path), family => 'unix', family_number => AF_UNIX;
    ok -S $path, 'its path is not ours to remove';
};

subtest 'owns_socket decides who closes an adopted handle' => sub {
    my $socket = listening_socket;
    $LISTENER->new(loop => $loop, fh => $socket, @echo)->close;
    my $client = dial '127.0.0.1', port_of($socket);
    ok accept_from($loop, $socket), 'by default it goes on listening for the caller';

    $LISTENER->new(fh => $socket, @echo)->state;
    ok defined fileno $socket, 'also when the Listener is dropped';

    $LISTENER->new(loop => $loop, fh => $socket, owns_socket => 1, @echo)->close;
    is fileno $socket, undef, 'an owned one is closed';
};

subtest '* is the wildcard address' => sub {
    like tcp(host => '*')->host, qr/\A(?:0\.0\.0\.0|::)\z/, 'host is numeric';
};

subtest 'a name binds only the first of its addresses that is free' => sub {
    my ($taken, @free) = bound_to_one_port my @hosts = qw(127.0.0.2 127.0.0.3 127.0.0.4);
    listen $taken, 1;
    @free = ();
    Local::Resolver::script('server.test', addresses => \@hosts);
    my $descriptors = fd_count;
    my $listener    = tcp(host => 'server.test', port => port_of($taken));
    is_deeply [$listener->host, $listener->port], ['127.0.0.3', port_of($taken)], 'the second address';
    is fd_count, $descriptors + 1, 'with one socket';
};

subtest 'reuseaddr and reuseport' => sub {
    my $flags =
        sub ($listener) { [map { int_option($listener->fh, SOL_SOCKET, $_) } SO_REUSEADDR, SO_REUSEPORT] };
    is_deeply $flags->(tcp()),                                           [1, 0], 'the defaults';
    is_deeply $flags->(my $first = tcp(reuseaddr => 0, reuseport => 1)), [0, 1], 'both reversed';
    is tcp(port => $first->port, reuseport => 1)->port, $first->port, 'two Listeners share a port';
};

subtest 'backlog' => sub {

    # For a listening socket, tcpi_sacked holds the backlog.
    my $backlog = sub ($listener) { unpack 'x28 L', getsockopt $listener->fh, IPPROTO_TCP, TCP_INFO };
    is $backlog->(tcp(backlog => 7)), 7,                                'as given';
    is $backlog->(tcp()),             $backlog->(tcp(backlog => 4096)), '4096 by default';
};

subtest 'v6only' => sub {
    error_is exception(sub { tcp(v6only => $_) }), 'socket_configuration/setsockopt',
        option => 'v6only'
        for 0,
        1;
    return if !has_ipv6;
    for my $value (0, 1) {
        my $listener = tcp(host => '*', v6only => $value);
        is $listener->host,                                      '::',   "$value limits the wildcard to IPv6";
        is int_option($listener->fh, IPPROTO_IPV6, IPV6_V6ONLY), $value, 'and reaches the kernel';
    }
};

subtest 'bind_device' => sub {
    plan skip_all => 'SO_BINDTODEVICE is not permitted' if !can_bind_device;
    for my $listener (tcp(bind_device => 'lo'),
        $LISTENER->new(fh => listening_socket, bind_device => 'lo', @echo))
    {
        is unpack('Z*', getsockopt $listener->fh, SOL_SOCKET, 25), 'lo', 'reaches the kernel';
    }
};

subtest 'a system failure throws a fatal Error and leaves no descriptor' => sub {
    my $taken = listening_socket;
    Local::Resolver::script('unknown.test', error => 'no such name');
    my $descriptors = fd_count;

    error_is exception(sub { tcp(port => port_of($taken)) }), 'setup/bind',
        fatal   => 1,
        errno   => EADDRINUSE,
        message => strerror(EADDRINUSE),
        host    => '127.0.0.1',
        port    => port_of($taken);
    error_is exception(sub { tcp(bind_device => 'no-such-if') }), 'setup/setsockopt',
        fatal => 1,
        errno => ENODEV,
        host  => '127.0.0.1',
        port  => 0;
    error_is exception(sub { tcp(host => 'unknown.test') }), 'setup/resolve',
        fatal   => 1,
        errno   => undef,
        message => qr/no such name/,
        host    => 'unknown.test',
        port    => 0;
    is fd_count, $descriptors, 'no descriptor is left';
};

done_testing;

package Local::Sockets;

# Far ends for the socket tests. Every address here is a loopback or Unix socket of our own.

use v5.36;

use Exporter   qw(import);
use File::Temp qw(tempdir);
use IO::Select;
use IO::Socket;
use Local::Test  qw(read_available wait_for);
use Scalar::Util qw(blessed);
use Socket       qw(:addrinfo AF_INET AF_INET6 AF_UNIX SOCK_STREAM inet_pton);
use Socket       qw(pack_sockaddr_in pack_sockaddr_in6 pack_sockaddr_un);
use Test::More;
use Time::HiRes qw(clock_gettime CLOCK_MONOTONIC);

our @EXPORT_OK = qw(
    accept_from bound_socket bound_to_one_port can_bind_device client_of dial error_is fill_backlog has_ipv6
    int_option is_readable listening_socket now port_of read_bytes read_to_eof recording settle socket_path
    unix_listening_socket
);

sub now () { return clock_gettime(CLOCK_MONOTONIC) }

sub _address ($host, $port) {
    return (AF_INET6, pack_sockaddr_in6($port, inet_pton(AF_INET6, $host))) if $host =~ /:/;
    return (AF_INET,  pack_sockaddr_in($port, inet_pton(AF_INET, $host)));
}

sub _socket ($family) {
    my $socket = IO::Socket->new;
    return socket($socket, $family, SOCK_STREAM, 0) ? $socket : undef;
}

sub _try_bind ($family, $address) {
    my $socket = _socket($family);
    return $socket && bind($socket, $address) ? $socket : undef;
}

sub _connect ($family, $address) {
    my $socket = _socket($family) or die "socket: $!";
    connect $socket, $address or die "connect: $!";
    return $socket;
}

sub has_ipv6 () { return !!_try_bind(_address('::1', 0)) }

# SO_BINDTODEVICE is 25, and needed a privilege before Linux 5.7.
sub can_bind_device () { return setsockopt _socket(AF_INET), Socket::SOL_SOCKET, 25, "lo\0" }

sub port_of ($socket) { return (getnameinfo(getsockname $socket, NI_NUMERICHOST | NI_NUMERICSERV))[2] }

# Until it listens, it refuses connections and keeps the port from everyone else.
sub bound_socket ($host = '127.0.0.1') { return _try_bind(_address($host, 0)) // die "bind $host: $!" }

sub bound_to_one_port ($first_host, @hosts) {
    for (1 .. 20) {
        my $first  = bound_socket($first_host);
        my @others = map { _try_bind(_address($_, port_of($first))) } @hosts;
        return ($first, @others) if !grep { !$_ } @others;
    }
    die "no port is free on all of $first_host @hosts";
}

sub listening_socket ($host = '127.0.0.1') {
    my $socket = bound_socket($host);
    listen $socket, 128 or die "listen: $!";
    return $socket;
}

# A path too long for sockaddr_un would hide what is being tested, so a deep TMPDIR is passed over.
sub socket_path () {
    state $directory = tempdir(CLEANUP => 1, length($ENV{TMPDIR} // '') > 60 ? (DIR => '/tmp') : ());
    state $count     = 0;
    return "$directory/" . ++$count . '.sock';
}

sub unix_listening_socket ($path) {
    my $socket = _try_bind(AF_UNIX, pack_sockaddr_un($path)) or die "bind $path: $!";
    listen $socket, 128 or die "listen: $!";
    return $socket;
}

sub is_readable ($socket, $seconds = 0) { return !!IO::Select->new($socket)->can_read($seconds) }

# Listens with room for one client, and returns that client. Further connects get no answer.
sub fill_backlog ($socket) {
    listen $socket, 0 or die "listen: $!";
    my $address = getsockname $socket;
    my $filler  = _connect(Socket::sockaddr_family($address), $address);
    is_readable($socket, 30) or die 'the backlog did not fill';
    return $filler;
}

sub dial (@target) {
    return _connect(@target == 1 ? (AF_UNIX, pack_sockaddr_un($target[0])) : _address(@target));
}

sub client_of ($listener) { return dial($listener->path // ($listener->host, $listener->port)) }

sub accept_from ($loop, $socket) {
    wait_for $loop, sub { is_readable($socket) };
    my $accepted = IO::Socket->new;
    accept $accepted, $socket or die "accept: $!";
    return $accepted;
}

sub read_bytes ($loop, $socket, $count) {
    my $bytes = '';
    wait_for $loop, sub { length($bytes .= read_available($socket)) >= $count };
    return $bytes;
}

# A reset counts as the end, too.
sub read_to_eof ($loop, $socket) {
    my $bytes = '';
    $socket->blocking(0);
    wait_for $loop, sub {
        my $count;
        1 while $count = sysread $socket, $bytes, 1 << 16, length $bytes;
        return defined $count || !$!{EAGAIN};
    };
    return $bytes;
}

# Gives the Loop the chance to deliver something that it should not.
sub settle ($loop) { $loop->run_once(5) for 1 .. 4; return }

sub int_option ($socket, $level, $name) {
    return unpack 'i', getsockopt($socket, $level, $name) // die "getsockopt: $!";
}

# Returns a list of events, then the Stream callbacks that add to it.
sub recording () {
    my @events;
    my %callbacks = (on_data => sub ($stream, $bytes) { push @events, "data $bytes" });
    for my $name (qw(ready transport_ready drain eof error close)) {
        $callbacks{"on_$name"} = sub (@) { push @events, $name };
    }
    return (\@events, %callbacks);
}

# Compares the named fields of an Error. The kind is "type/operation"; a value may be a pattern.
sub error_is ($error, $kind, %fields) {
    local $Test::Builder::Level = $Test::Builder::Level + 1;
    return is $error, 'a Linux::Event::Error', $kind
        if !(blessed $error && $error->isa('Linux::Event::Error'));

    @fields{qw(type operation)} = split m{/}, $kind;
    my %seen = map { $_ => $error->$_ } keys %fields;
    for my $name (grep { ref $fields{$_} } keys %fields) {
        $fields{$name} = ($seen{$name} // '') =~ $fields{$name} ? $seen{$name} : "matching $fields{$name}";
    }
    return is_deeply(\%seen, \%fields, "the Error is $kind") || diag "$error";
}

1;

package Linux::Event::Address;

use v5.36;

use Socket ();

our $VERSION = '0.300';

# For each family: its name, the least and most bytes that its decoder takes, and the decoder.
my %FAMILY = (
    Socket::AF_INET()  => { name => 'inet',  least => 16, most => 16,  decode => \&_decode_inet },
    Socket::AF_INET6() => { name => 'inet6', least => 28, most => 28,  decode => \&_decode_inet6 },
    Socket::AF_UNIX()  => { name => 'unix',  least => 2,  most => 110, decode => \&_decode_unix },
);

# A Dgram on a wildcard address appends the local address that the packet came to, for `send` to use.
my ($INET, $INET6) = map { quotemeta pack 'S', $_ } Socket::AF_INET, Socket::AF_INET6;
my $WITH_TRAILER = qr/\A((?:$INET).{14}|(?:$INET6).{26}).{20}\0via\z/s;

sub new ($class, $sockaddr) {
    return bless { sockaddr => $sockaddr }, $class;
}

sub sockaddr ($self) {
    my $packed = $self->{sockaddr};
    return defined $packed && !ref $packed && $packed =~ $WITH_TRAILER ? "$1" : $packed;
}

sub family        ($self) { _fields($self)->{family} // 'unknown' }
sub family_number ($self) { _fields($self)->{family_number} }
sub host          ($self) { _fields($self)->{host} }
sub port          ($self) { _fields($self)->{port} }
sub path          ($self) { _fields($self)->{path} }
sub scope_id      ($self) { _fields($self)->{scope_id} }
sub flowinfo      ($self) { _fields($self)->{flowinfo} }

# Most addresses are only handed back to `send`, so decoding waits for the first question.
sub _fields ($self) {
    return $self->{fields} //= { _decode($self->{sockaddr} // '') };
}

sub _decode ($packed) {
    return if ref $packed || !utf8::downgrade($packed, 1) || length $packed < 2;
    my $number = unpack 'S', $packed;
    my $family = $FAMILY{$number} or return (family_number => $number);
    return (
        family_number => $number,
        family        => $family->{name},
        length $packed < $family->{least} ? () : $family->{decode}->(substr $packed, 0, $family->{most}),
    );
}

sub _decode_inet ($packed) {
    my ($port, $host) = Socket::unpack_sockaddr_in($packed);
    return (host => Socket::inet_ntop(Socket::AF_INET, $host), port => $port);
}

sub _decode_inet6 ($packed) {
    my ($port, $host, $scope_id, $flowinfo) = Socket::unpack_sockaddr_in6($packed);
    my $zone =
        $scope_id && $host =~ /\A(?:\xfe[\x80-\xbf]|\xff[\x01\x02\x11\x12\x31\x32])/ ? "%$scope_id" : '';
    return (
        host     => Socket::inet_ntop(Socket::AF_INET6, $host) . $zone,
        port     => $port,
        scope_id => $scope_id,
        flowinfo => $flowinfo,
    );
}

sub _decode_unix ($packed) {
    return (path => scalar Socket::unpack_sockaddr_un($packed));
}

1;

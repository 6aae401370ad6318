package Linux::Event::_Options::Dgram;

# The options of Dgram->new and Dgram->connect, and what a class may say about them.

use v5.36;

use Socket qw(AF_UNIX);

use Linux::Event::_Core::Handles       qw(descriptor_of);
use Linux::Event::_Core::Options       qw(anything boolean class_options integer optional text);
use Linux::Event::_Core::Refusal       qw(refuse);
use Linux::Event::_Options::Socket qw(buffer_rules check_host_and_port device_rules path_rules);

our $VERSION = '0.200';

my @IP_FLAGS = qw(reuseaddr reuseport broadcast);
my @PATH     = qw(unlink unlink_on_close permissions);
my %DEFAULTS = (
    max_datagram_size      => 65535,
    max_datagrams_per_tick => 256,
    high_watermark         => 1048576,
    low_watermark          => 262144,
    max_pending_bytes      => 0,
    max_pending_datagrams  => 0,
);

# Anyone may write to a socket that has no fixed peer, and need not read the answers.
my %SERVER_DEFAULTS = (max_pending_bytes => 64 << 20, max_pending_datagrams => 1 << 20);

our %POLICY = (
    (map { $_ => integer(0, ~0 >> 1) } keys %DEFAULTS),
    (map { $_ => \&boolean } @IP_FLAGS, 'edge_triggered'),
    buffer_rules(),
    max_datagram_size => integer(1, 1 << 24),
    v6only            => optional(\&boolean),
);

my %ADDRESSING = (
    device_rules(), path_rules(),
    (map { $_ => optional(\&text) } qw(host local_host local_unix)),
    (map { $_ => optional(integer(0, 65535)) } qw(port local_port)),
    fh          => \&anything,
    owns_socket => \&boolean,
);

# For each constructor, the key that picks a source, and the other keys that suit it.
my %SOURCES = (
    new     => [[fh   => qw(owns_socket bind_device)], [unix => @PATH], [host => qw(port bind_device)]],
    connect => [[unix => 'local_unix', @PATH], [host => qw(port local_host local_port bind_device)]],
);

sub rules () { (%POLICY, %ADDRESSING) }

# What the core needs of checked options.
sub request ($class, $constructor, $options) {
    state %of_class;
    my @bounds = $constructor eq 'connect' || _is_connected($options->{fh}) ? () : %SERVER_DEFAULTS;
    my %policy = (
        %DEFAULTS, @bounds, ($of_class{$class} //= class_options($class, datagram_options => \%POLICY))->%*
    );
    $policy{$_} = $options->{$_} for grep { exists $options->{$_} } keys %POLICY;
    my %place = _place($constructor, $options);
    $place{fd} = descriptor_of(delete $place{fh}) // refuse('fh must be a datagram socket')
        if exists $place{fh};

    if (defined $place{unix} || _is_unix_socket($options->{fh})) {
        my @unsuited = grep { exists $options->{$_} || $policy{$_} } sort @IP_FLAGS, 'v6only';
        refuse('options not valid for a Unix socket: ' . join ', ', @unsuited) if @unsuited;
        delete $policy{v6only};
    }
    _check_policy(\%policy);
    delete @policy{ grep { !$policy{$_} } @IP_FLAGS };
    return { %policy, %place };
}

sub _place ($constructor, $options) {
    my %given = $options->%{ grep { exists $options->{$_} } keys %ADDRESSING };
    my ($suited) = grep { exists $given{ $_->[0] } || ($_->[0] eq 'host' && exists $given{port}) }
        $SOURCES{$constructor}->@*;
    refuse('exactly one socket source is required') if !$suited;

    my @keys  = $suited->[1] eq 'local_unix' && !defined $given{local_unix} ? qw(unix local_unix) : @$suited;
    my %place = map { $_ => delete $given{$_} } grep { exists $given{$_} } @keys;
    refuse("options not valid with $keys[0]: " . join ', ', sort keys %given) if %given;
    check_host_and_port(\%place)                                              if $keys[0] eq 'host';
    return %place;
}

sub _is_connected ($fh) {
    return defined $fh && defined descriptor_of($fh) && getpeername $fh;
}

sub _is_unix_socket ($fh) {
    my $local = defined $fh && getsockname $fh;
    return $local && Socket::sockaddr_family($local) == AF_UNIX;
}

sub _check_policy ($policy) {
    refuse('low_watermark must be <= high_watermark') if $policy->{low_watermark} > $policy->{high_watermark};
    refuse('broadcast and v6only cannot be combined') if $policy->{broadcast} && defined $policy->{v6only};
    refuse('edge_triggered requires max_datagrams_per_tick => 0')
        if $policy->{edge_triggered} && $policy->{max_datagrams_per_tick};
    return;
}

1;

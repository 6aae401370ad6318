package Linux::Event::_Options::Connect;

# The options that say where Stream->connect goes.

use v5.36;

use Socket qw(AF_INET AF_INET6);

use Linux::Event::_Core::Options   qw(integer is_digits optional seconds text);
use Linux::Event::_Core::Refusal   qw(refuse);
use Linux::Event::_Options::Socket qw(check_host_and_port choose_source device_rules);

our $VERSION = '0.200';

my %TARGETS = (host => [qw(host port)], unix => ['unix'], sockaddr => ['sockaddr']);
my @LOCAL   = qw(local_host local_port bind_device);
my %RULES   = (
    device_rules(),
    host       => optional(\&text),
    port       => optional(\&port),
    unix       => \&_unix_name,
    sockaddr   => \&_packed,
    family     => optional(integer(0, 65535)),
    local_host => optional(\&text),
    local_port => optional(\&port),
    timeout    => \&seconds,
);

sub rules () { %RULES }

# What the core needs of checked options.
sub request ($options) {
    my $target = choose_source($options, %TARGETS)
        // refuse('exactly one address mode is required: host and port, unix, or sockaddr');
    my @local = grep { defined $options->{$_} } @LOCAL;
    if ($target eq 'sockaddr') {
        my $family = $options->{family} // refuse('family is required with sockaddr');
        refuse('local options require an IPv4 or IPv6 sockaddr')
            if @local && $family != AF_INET && $family != AF_INET6;
    }
    elsif (exists $options->{family}) {
        refuse('family is not allowed without sockaddr');
    }
    check_host_and_port($options)                         if $target eq 'host';
    refuse("$local[0] is not valid for Unix connections") if $target eq 'unix' && @local;
    return $options->%{ keys %RULES };
}

sub port ($name, $value) {
    refuse("$name must be an integer") if !is_digits($value);
    return $value <= 65535 ? 0 + $value : refuse("$name must be between 0 and 65535");
}

sub _unix_name ($name, $value) {
    my $bytes = Linux::Event::_Core::Options::system_bytes($value);
    return defined $bytes && $bytes =~ /\A\0./s ? $bytes : text($name, $value);
}

sub _packed ($name, $value) {
    return $value if !ref $value && length $value && utf8::downgrade($value .= '', 1);
    refuse("$name must be a packed socket address");
}

1;

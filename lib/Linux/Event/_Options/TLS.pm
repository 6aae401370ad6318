package Linux::Event::_Options::TLS;

# The keys of the two TLS roles.

use v5.36;

use Scalar::Util qw(isdual);

use Linux::Event::_Core::Options qw(hash_of hash_reference is_digits one_of optional seconds text);
use Linux::Event::_Core::Refusal qw(refuse);

our $VERSION = '0.200';

my %DEFAULTS = (alpn => '', verify => 1, handshake_timeout => 10, shutdown_timeout => 5);
my %BOTH     = (alpn => optional(\&_alpn), handshake_timeout => \&seconds, shutdown_timeout => \&seconds);
my %KEY_PAIR = map { $_ => optional(\&text) } qw(cert_file key_file);

our %CLIENT = (
    %BOTH,
    server_name => optional(\&_server_name),
    verify      => \&_verify,
    map { $_ => optional(\&text) } qw(ca_file ca_path client_cert_file client_key_file),
);
our %SERVER = (
    %BOTH, %KEY_PAIR,
    client_ca_file => optional(\&text),
    verify_client  => optional(one_of(qw(require optional))),
    sni            => optional(\&_names),
);

# Both take checked keys, perhaps of the other role too, and return what the core needs.
sub client ($keys) {
    refuse('missing server_name') if !defined $keys->{server_name};
    check_together($keys, qw(client_cert_file client_key_file));
    return _with_defaults($keys, \%CLIENT);
}

sub server ($keys) {
    refuse("missing $_") for grep { !defined $keys->{$_} } qw(cert_file key_file);
    refuse('verify_client requires client_ca_file')
        if $keys->{verify_client} && !defined $keys->{client_ca_file};
    return _with_defaults($keys, \%SERVER);
}

sub check_together ($keys, $one, $other) {
    refuse("TLS requires $one and $other together") if defined $keys->{$one} != defined $keys->{$other};
    return;
}

sub _with_defaults ($keys, $rules) {
    return { map { $_ => $keys->{$_} // $DEFAULTS{$_} } keys %$rules };
}

sub _server_name ($name, $value) {
    my $bare = text($name, $value) =~ s/\A\s*\[(.*)\]\s*\z/$1/sr;
    return length $bare ? $bare : refuse("$name must not be empty");
}

# Perl's own false is a number too. A plain empty string, as from an unset setting, must not turn it off.
sub _verify ($name, $value) {
    return 0 if isdual($value) && $value eq '' && $value == 0;
    return is_digits($value) && $value =~ /\A[01]\z/ ? 0 + $value : refuse("$name must be 0 or 1");
}

# In the wire format.
sub _alpn ($name, $protocols) {
    refuse("$name must be an array reference") if ref $protocols ne 'ARRAY';
    my $list = '';
    for my $protocol (map { ref || !defined ? '' : "$_" } @$protocols) {
        refuse('each ALPN protocol must be a byte string of 1 to 255 bytes')
            if !utf8::downgrade($protocol, 1) || !length $protocol || length $protocol > 255;
        $list .= pack 'C/a*', $protocol;
        refuse('the ALPN list must not exceed 65535 bytes') if length $list > 65535;
    }
    return $list;
}

sub _names ($name, $given) {
    my %checked;
    for my $host (sort keys hash_reference($name, $given)->%*) {
        refuse("$name names must be host names, which may begin with *.")
            if $host !~ /\A(?:\*\.)?[!-)+-~]+\z/;
        my $files = $checked{$host} = hash_of(\%KEY_PAIR)->("$name $host", $given->{$host});
        refuse("$name $host requires cert_file and key_file")
            if grep { !defined $files->{$_} } keys %KEY_PAIR;
    }
    return \%checked;
}

1;

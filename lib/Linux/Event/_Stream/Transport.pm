package Linux::Event::_Stream::Transport;

# Which TLS session a Stream gets, out of all the ways to ask for one.

use v5.36;

use Linux::Event::_Core::Native  qw(call create is_native private_hash);
use Linux::Event::_Core::Refusal qw(refuse);

our $VERSION = '0.300';

my $TLS = 'Linux::Event::TLS';

sub for_adoption ($class, $options) {
    my $declared = $options->{_accepted} ? undef : $class->{tls};
    my $role     = $options->{tls_role};
    refuse('tls_role requires a class that declares TLS') if defined $role && !$declared;
    my $given = _given($options, $declared);
    refuse(complaint($given) // return $given) if !$declared;

    refuse('a class that declares TLS requires tls_role')            if !defined $role;
    return create($TLS, scalar => 'tls.client', {}, $declared)       if _role(tls_role => $role) eq 'client';
    refuse("$class->{name} does not declare cert_file and key_file") if !defined $declared->{cert_file};
    return create($TLS, scalar => 'tls.server', {}, $declared);
}

# The keys of the `tls` option win over those that the class declares.
sub for_connect ($class, $options) {
    my ($declared, $keys) = ($class->{tls}, $options->{tls});
    my $given = _given($options, $declared || $keys);
    return $given if !$declared && !$keys;
    return create($TLS, scalar => 'tls.client', $keys, $declared // {}, $options->{host});
}

sub for_upgrade ($keys) {
    my $role = _role(role => delete $keys->{role});
    return $TLS->$role(%$keys);
}

sub complaint ($transport) {
    return $transport
        && call($transport, 'tls.is_bound') ? 'the TLS transport is already bound to a Stream' : undef;
}

sub install ($stream, $transport, $is_upgrade) {
    private_hash($stream)->{transport} = $transport;
    call($stream, 'stream.secure', $transport, $is_upgrade);
    return;
}

sub _given ($options, $has_keys) {
    my $transport = $options->{transport} // return undef;
    refuse('transport cannot be supplied together with TLS keys') if $has_keys;
    return $transport if is_native($transport) && $transport isa Linux::Event::TLS;
    refuse('transport must be a Linux::Event::TLS object');
}

sub _role ($name, $role) {
    return ($role // '') =~ /\A(client|server)\z/ ? $1 : refuse("$name must be client or server");
}

1;

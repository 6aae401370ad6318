package Linux::Event::_Stream::Transport;

# Which TLS session a Stream gets, out of all the ways to ask for one.

use v5.36;

use Linux::Event::TLS            ();
use Linux::Event::_Core::Native  qw(call is_native private_hash);
use Linux::Event::_Core::Options qw(check one_of);
use Linux::Event::_Core::Refusal qw(refuse);

our $VERSION = '0.200';

my $ROLE = one_of(qw(client server));

sub for_adoption ($class, $options) {
    my $declared = $options->{_accepted} ? undef : $class->{tls};
    my $role     = $options->{tls_role};
    refuse('tls_role requires a class that declares TLS') if defined $role && !$declared;
    my $given = _given($options, $declared);
    refuse(complaint($given) // return $given) if !$declared;

    refuse('a class that declares TLS requires tls_role') if !defined $role;
    return _client($declared, undef)                      if $ROLE->(tls_role => $role) eq 'client';
    refuse("$class->{name} does not declare cert_file and key_file") if !defined $declared->{cert_file};
    return Linux::Event::TLS::_session('Linux::Event::TLS', server => $declared);
}

# The keys of the `tls` option win over those that the class declares.
sub for_connect ($class, $options) {
    my ($declared, $keys) = ($class->{tls}, $options->{tls});
    my $given = _given($options, $declared || $keys);
    return $given if !$declared && !$keys;
    $keys = check(\%Linux::Event::_Options::TLS::CLIENT, $keys // {});
    return _client({ ($declared // {})->%*, %$keys }, $options->{host});
}

sub for_upgrade ($keys) {
    my $role = $ROLE->(role => delete $keys->{role});
    return Linux::Event::TLS->$role(%$keys);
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

sub _client ($keys, $host) {
    my $name = $keys->{server_name} // $host // refuse('a TLS client requires server_name');
    $name = $Linux::Event::_Options::TLS::CLIENT{server_name}->(server_name => $name);
    return Linux::Event::TLS::_session('Linux::Event::TLS', client => { %$keys, server_name => $name });
}

1;

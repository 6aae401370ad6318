package Linux::Event::TLS;

use v5.36;

use Linux::Event::_Stream::Declarations ();
use Linux::Event::_Core::Native         qw(create forward hide_imports);
use Linux::Event::_Core::Options        qw(check check_class_method pairs);
use Linux::Event::_Core::Refusal        qw(refuse);
use Linux::Event::_Options::TLS         ();

our $VERSION = '0.200';

my %DECLARATION = (%Linux::Event::_Options::TLS::CLIENT, %Linux::Event::_Options::TLS::SERVER);

forward(tls => result => qw(cipher peer_certificate protocol selected_alpn server_name stats));
hide_imports();

sub import ($, @keys) {
    my $class = caller;
    return if $class eq 'main' && !@keys && !$class->isa('Linux::Event::IO::Sock::Stream');
    refuse("$class must be a Linux::Event::IO::Sock::Stream subclass before declaring TLS")
        if !$class->isa('Linux::Event::IO::Sock::Stream');
    refuse("$class already declares TLS") if Linux::Event::_Stream::Declarations::declared($class, 'tls');
    refuse("$class already has an ordered-byte descriptor: declare TLS before its first use")
        if Linux::Event::_Stream::Declarations::is_used($class);

    my $keys = check(\%DECLARATION, pairs(@keys));
    Linux::Event::_Options::TLS::check_together($keys, qw(cert_file key_file));
    Linux::Event::_Stream::Declarations::declare($class, tls => $keys);
    return;
}

sub client ($class, @keys) {
    check_class_method($class);
    return _session($class, client => check(\%Linux::Event::_Options::TLS::CLIENT, pairs(@keys)));
}

sub server ($class, @keys) {
    check_class_method($class);
    return _session($class, server => check(\%Linux::Event::_Options::TLS::SERVER, pairs(@keys)));
}

sub CLONE_SKIP (@) { 1 }

sub _session ($class, $role, $keys) {
    return $role eq 'client'
        ? create($class, scalar => 'tls.client', Linux::Event::_Options::TLS::client($keys))
        : create($class, scalar => 'tls.server', Linux::Event::_Options::TLS::server($keys));
}

1;

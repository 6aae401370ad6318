package Linux::Event::TLS;

use v5.36;

use Linux::Event::_Stream::Declarations ();
use Linux::Event::_Core::Native         qw(call_runtime create forward hide_imports);
use Linux::Event::_Core::Options        qw(check_class_method pairs);
use Linux::Event::_Core::Refusal        qw(refuse);

our $VERSION = '0.300';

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

    my $keys = pairs(@keys);
    call_runtime('tls.check_declaration', $keys);
    Linux::Event::_Stream::Declarations::declare($class, tls => $keys);
    return;
}

sub client ($class, @keys) {
    check_class_method($class);
    return create($class, scalar => 'tls.client', pairs(@keys));
}

sub server ($class, @keys) {
    check_class_method($class);
    return create($class, scalar => 'tls.server', pairs(@keys));
}

sub CLONE_SKIP (@) { 1 }

1;

package Linux::Event::Framer;

use v5.36;

use Carp                        ();
use Linux::Event::_Core::Native qw(call_runtime hide_imports);
use Linux::Event::_Stream::Declarations;

our $VERSION = '0.300';

hide_imports();

my @CONSUMER_KEYS = qw(abi_version operations_address provider);

sub import ($, @declaration) {
    return if !@declaration;
    my ($name) = @declaration;
    my $class = caller;

    Carp::croak('use Linux::Event::Framer requires a built-in framer name') if !length $name;
    Carp::croak("invalid framer name '$name'")                              if $name !~ /\A[A-Za-z_]\w*\z/a;
    my @names = call_runtime('stream_setup.framer_names')->@*;
    Carp::croak("cannot declare framer '$name': the framers are " . join ', ', @names)
        if !grep { $_ eq $name } @names;
    _check_class($class, framer => 'a framer');

    call_runtime('stream_setup.check_framer', \@declaration);
    Linux::Event::_Stream::Declarations::declare($class, framer => \@declaration);
    return;
}

sub declare_native_consumer ($, $class = undef, $definition = undef) {
    my $refuse = sub ($reason) { Carp::croak("declare_native_consumer(): $reason") };
    $refuse->('a class name is required') if ref $class || !length $class;
    _check_class($class, consumer => 'a native consumer');
    $refuse->('the definition must be a hash reference') if ref $definition ne 'HASH';

    my %unknown = %$definition;
    my %checked = delete %unknown{@CONSUMER_KEYS};
    $refuse->('unknown options: ' . join ', ', sort keys %unknown) if %unknown;
    for my $key (@CONSUMER_KEYS) {
        $refuse->("the definition requires $key") if !defined $checked{$key};
    }
    $refuse->('abi_version must be a non-negative integer') if $checked{abi_version} !~ /\A[0-9]+\z/;
    $refuse->('operations_address must be a positive integer')
        if $checked{operations_address} !~ /\A0*[1-9][0-9]{0,18}\z/;

    Linux::Event::_Stream::Declarations::declare($class, consumer => \%checked);
    return;
}

sub _check_class ($class, $topic, $description) {
    Carp::croak("$class must be a Linux::Event byte-stream subclass before it declares $description")
        if !$class->isa('Linux::Event::_Stream::Base');
    Carp::croak("$class already declares $description")
        if Linux::Event::_Stream::Declarations::declared($class, $topic);
    Carp::croak("$class already has an ordered-byte descriptor: declare $description before its first use")
        if Linux::Event::_Stream::Declarations::is_used($class);
    return;
}

1;

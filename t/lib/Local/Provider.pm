package Local::Provider;

# Compiles t/stream/consumer/provider.c against the installed header, and makes Stream classes that use it.
# Their objects record as those of Local::Recorder do, the provider's calls included.

use v5.36;

use DynaLoader ();
use Exporter   qw(import);
use ExtUtils::CBuilder;
use File::Basename qw(dirname);
use File::Temp     qw(tempdir);
use Linux::Event::IO::Sock::Stream;
use Local::Recorder;

our @EXPORT_OK = qw(consumer_class);
our $DESTROYED = 0;

my %FLAG = (paused => 1, flush => 2, raw => 4, unknown => 8);

{
    my ($builder, $directory) = (ExtUtils::CBuilder->new(quiet => 1), tempdir(CLEANUP => 1));
    my $object = $builder->compile(
        source               => 't/stream/consumer/provider.c',
        object_file          => "$directory/provider.o",
        include_dirs         => [dirname($INC{'Linux/Event/Loop.pm'}) . '/include'],
        extra_compiler_flags => '-O0',
    );
    my $library =
        DynaLoader::dl_load_file($builder->link(objects => $object, lib_file => "$directory/provider.so"))
        // die DynaLoader::dl_error();
    DynaLoader::dl_install_xsub('Local::Provider::_boot',
        DynaLoader::dl_find_symbol($library, 'boot_provider'))->();
}

# An object's `data` holds subs that run inside these calls, and whose results replace the usual ones.
sub _scripted ($self, $call, $usual, @arguments) {
    my $step = ($self->data // {})->{$call} or return @$usual;
    return $step->($self, @arguments);
}

my %METHODS = (
    host     => sub ($self, $function, $id = $self->{id}) { host($id, $function) },
    c_create =>
        sub ($self, $id) { $self->note('create'); $self->{id} = $id; _scripted($self, create => [1]) },
    c_message =>
        sub ($self, $frame) { $self->note(message => $$frame); _scripted($self, message => [0], $frame) },
    c_input => sub ($self, $bytes) {
        $self->note(input => $bytes);
        _scripted($self, input => [0, length $bytes], $bytes);
    },
    c_flush => sub ($self) { $self->note('flush'); _scripted($self, flush => [0]) },
    c_event => sub ($self, $code, @rest) {
        $self->note(event => $code);
        $self->{why} = \@rest;
        _scripted($self, event => []);
    },
    map { $_ => undef } qw(on_data on_message on_messages),
);

# The keys are `flags`, those of the table (`size`, `abi`, `missing`), and those of Local::Recorder::subclass.
sub consumer_class (%spec) {
    my @flags = split ' ', $spec{flags} // '';
    my $bits  = 0;
    $bits |= $FLAG{$_} for @flags;
    my $table = \table($bits, $spec{size} // 80, $spec{abi} // 1, $spec{missing} // '');
    my $class = Local::Recorder::subclass(
        $spec{base} // 'Linux::Event::IO::Sock::Stream',
        framer => $bits & $FLAG{raw} ? undef : ['Line'],
        %spec, methods => { %METHODS, ($spec{methods} // {})->%* },
    );
    my %definition = (
        provider           => $table,
        abi_version        => $spec{declared} // 1,
        operations_address => unpack 'Q',
        pack 'p', $$table
    );
    Linux::Event::Framer->declare_native_consumer($class, \%definition);
    return $class;
}

1;

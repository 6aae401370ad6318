package Linux::Event::_Core::Native;

# Loads the XS object, and exports the functions that the classes are built on:
#
#   create($class, $shape, $call, @arguments)  a new object; the shape is loop, stream, dgram, hash or scalar
#   call($object, $call, @arguments)           one of the calls in crates/ffi/src/calls
#   call_runtime($call, @arguments)            the same, with no object
#   call_apart($code, @arguments)              a program's callback, which `last` and `goto` cannot leave
#   callbacks, set_callbacks                   an object's one sub, or its table of them
#   private_hash($object), private_get($object, $key)       a private hash that lasts as long as the object, and one value
#   note_override($object, $bool)              turns off the object's direct path
#
# Arguments for the core must be checked copies: plain values, arrays, hashes and our own objects.

use v5.36;

use Exporter  qw(import);
use Sub::Util ();
use Symbol    ();
use XSLoader;

use Linux::Event::Address        ();
use Linux::Event::Error          ();
use Linux::Event::_Core::Refusal ();

our $VERSION   = '0.200';
our @EXPORT_OK = qw(
    call call_apart call_runtime callbacks create forward hide_imports is_loop is_native private_hash note_override private_get
    set_callbacks callback_meta table
);

XSLoader::load('Linux::Event', $VERSION);

my %RETURNS = (result => 0, object => 1, nothing => 2);

my @CALLBACK_NAMES = callback_names();
my %SLOT           = map { $CALLBACK_NAMES[$_] => $_ + 1 } keys @CALLBACK_NAMES;

# Gives the calling class methods that take no argument, and only make the core's call of that name.
sub forward ($family, $returns, @names) {
    my $class = caller;
    define_method("${class}::$_", "$family.$_", $RETURNS{$returns}) for @names;
    return;
}

# Callbacks as XS reads them. `$meta` is kept with them, and goes when they do.
sub table ($meta, %callbacks) {
    my @table = $meta;
    $table[$SLOT{$_}] = $callbacks{$_} for grep { $callbacks{$_} } keys %callbacks;
    return \@table;
}

sub callback_meta ($object) {
    return (callbacks($object) // return undef)->[0];
}

# What a class imports must not turn into methods of its subclasses. Compiled calls keep working.
sub hide_imports () {
    my $class = caller;
    my $stash = *{ Symbol::qualify_to_ref("${class}::") }{HASH};
    for my $name (grep { /\A\w+\z/ } keys %$stash) {
        my $code = *{ Symbol::qualify_to_ref("${class}::$name") }{CODE} or next;
        delete $stash->{$name} if Sub::Util::subname($code) !~ /\A\Q$class\E::\w+\z/;
    }
    return;
}

sub Linux::Event::_Opaque::CLONE_SKIP (@) { 1 }

1;

package Linux::Event::_Core::Native;

# Loads the XS object, and exports the functions that the classes are built on:
#
#   create($class, $shape, $call, @arguments)  a new object; the shape is loop, stream, dgram, hash or scalar
#   call($object, $call, @arguments)           one of the calls in crates/ffi/src/calls
#   call_runtime($call, @arguments)            the same, with no object
#   call_apart($code, @arguments)              a program's callback, which `last` and `goto` cannot leave
#   callbacks, set_callbacks                   an object's one sub, or its table of them
#   private_hash($object)                      a hash that lasts as long as the object; private_get reads one key
#   note_override($object, $bool)              says that its class overrides `add` or `write`, so XS must call that
#
# $call is a literal name from crates/ffi/src/calls/table.rs, which becomes a number as Perl compiles it,
# or else a number from call_number($name). Arguments may be a program's own: the core checks them.

use v5.36;

use Scalar::Util ();
use Sub::Util    ();
use overload     ();
use Symbol       ();
use XSLoader;

use Linux::Event::Address        ();
use Linux::Event::Error          ();
use Linux::Event::_Core::Refusal ();

our $VERSION   = '0.300';
our @EXPORT_OK = qw(
    operation_with_callback
    call call_apart call_number call_runtime callbacks create forward hide_imports is_loop is_native private_hash note_override private_get
    callback_meta data flush_output has_lost_handle own_callbacks set_callbacks table
);

*import = \&Linux::Event::_Core::Refusal::import;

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

# A table of callbacks as XS reads it. `$meta` is for callback_meta, and is freed with the table.
sub table ($meta, %callbacks) {
    my @table = $meta;
    $table[$SLOT{$_}] = $callbacks{$_} for grep { $callbacks{$_} } keys %callbacks;
    return \@table;
}

sub callback_meta ($object) {
    return (callbacks($object) // return undef)->[0];
}

# By name, the entries of an object's table that it does not share with its model's.
sub own_callbacks ($object, $model) {
    my ($own, $shared) = map { callbacks($_) } $object, $model;
    my $is_own = sub ($slot) { $own->[$slot] && !($shared->[$slot] && \$own->[$slot] == \$shared->[$slot]) };
    return { map { $_ => $own->[$SLOT{$_}] } grep { $is_own->($SLOT{$_}) } @CALLBACK_NAMES };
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

# For XS: a value with its magic fetched and its overloading applied, so that reading it runs no code.
sub plain_copy ($value, $depth, $deepest) {
    my $member = sub ($member) { plain_copy($member, $depth + 1, $deepest) };
    return [map { $member->($_) } @$value] if ref $value eq 'ARRAY' && $depth < $deepest;
    return { map { $_ => $_ eq 'data' && !$depth ? $value->{$_} : $member->($value->{$_}) } keys %$value }
        if ref $value eq 'HASH' && $depth < $deepest;
    my $type = Scalar::Util::reftype($value) // 'CODE';
    return $value if $type eq 'CODE' || is_native($value) || !overload::Overloaded($value);
    my $string = overload::Method($value, '""')  ? "$value" : undef;
    my $handle = overload::Method($value, '*{}') ? \*$value : $type eq 'GLOB' ? $value : undef;
    return bless [$string, $handle], 'Linux::Event::_Core::Overloaded';
}

sub Linux::Event::_Opaque::CLONE_SKIP (@) { 1 }

1;

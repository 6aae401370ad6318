package Linux::Event::_Core::Options;

# The one validator. A class describes its options as a table from names to rules. A rule takes the name
# and the value, and returns the value to keep or refuses.

use v5.36;

use Exporter     qw(import);
use Scalar::Util qw(looks_like_number reftype);
use overload     ();

use Linux::Event::_Core::Native  qw(is_loop);
use Linux::Event::_Core::Refusal qw(refuse unknown_options);

our $VERSION   = '0.200';
our @EXPORT_OK = qw(
    anything boolean check check_class_method class_options class_values coderef coderefs common_rules hash_of
    hash_reference integer is_digits non_negative one_of optional pairs positive seconds system_bytes text
);

my $INT_MAX = 2147483647;

sub pairs (@list) {
    refuse('odd option list: options must be key/value pairs') if @list % 2;
    no warnings 'uninitialized';    ## no critic (ProhibitNoWarnings)
    return {@list};
}

sub check ($rules, $given, $label = '') {
    my @keys    = sort keys %$given;
    my @unknown = grep { !$rules->{$_} } @keys;
    refuse($label . unknown_options(\@unknown)) if @unknown;
    return { map { $_ => scalar $rules->{$_}->($_, $given->{$_}) } @keys };
}

sub check_class_method ($class) {
    refuse('must be called as a class method') if ref $class || !length $class;
    return;
}

# What a class method such as stream_tuning returns, if the class has it: pairs or one hash.
sub class_options ($class, $method, $rules) {
    my $code  = $class->can($method) or return {};
    my @given = $class->$code;
    @given = $given[0]->%* if @given == 1 && ref $given[0] eq 'HASH';
    refuse("$class $method() returned an odd option list") if @given % 2;
    return check($rules, pairs(@given), "$class $method() returned ");
}

# What a class method such as stream_tuning returns, pairs or one hash, as the core takes it. Asked once.
sub class_values ($class, $method) {
    state %known;
    return $known{$method}{$class} //= do {
        my $code  = $class->can($method);
        my @given = $code ? $class->$code : ();
        @given = $given[0]->%* if @given == 1 && ref $given[0] eq 'HASH';
        refuse("$class $method() returned an odd option list") if @given % 2;
        ["$class $method()", pairs(@given)];
    };
}

sub common_rules () {
    return (data => \&anything, loop => optional(\&loop));
}

sub coderefs (@names) {
    return map { $_ => \&coderef } @names;
}

sub optional ($rule) {
    return sub ($name, $value) { defined $value ? $rule->($name, $value) : undef };
}

sub is_digits ($value) {
    return defined $value && !ref $value && $value =~ /\A[0-9]+\z/;
}

sub anything ($, $value) { $value }

sub loop ($name, $value) {
    return is_loop($value) ? $value : refuse("$name must be an object of class Linux::Event::Loop");
}

sub coderef ($name, $value) {
    return (reftype($value) // '') eq 'CODE' ? $value : refuse("$name must be a coderef");
}

sub hash_reference ($name, $value) {
    return ref $value eq 'HASH' ? $value : refuse("$name must be a hash reference");
}

sub hash_of ($rules) {
    return sub ($name, $value) { check($rules, hash_reference($name, $value)) };
}

# Perl's own false is the empty string.
sub boolean ($name, $value) {
    return $value ? 1 : 0 if defined $value && !ref $value && $value =~ /\A[01]?\z/;
    refuse("$name must be zero or one");
}

sub one_of (@words) {
    my $choice = join(', ', @words[0 .. $#words - 1]) . " or $words[-1]";
    return sub ($name, $value) {
        return "$value" if defined $value && !ref $value && grep { $_ eq $value } @words;
        refuse("$name must be $choice");
    };
}

sub integer ($least = 0, $most = $INT_MAX) {
    return sub ($name, $value) {
        refuse("$name must be an integer")      if !is_digits($value);
        refuse("$name must be at least $least") if $value < $least;
        refuse("$name must be at most $most")   if $value > $most;
        return 0 + $value;
    };
}

sub non_negative ($name, $value) {
    return is_digits($value) ? 0 + $value : refuse("$name must be a non-negative integer");
}

sub positive ($most = undef) {
    return sub ($name, $value) {
        refuse("$name must be a positive integer") if !is_digits($value) || $value == 0;
        refuse("$name must be at most $most")      if $most && $value > $most;
        return 0 + $value;
    };
}

sub seconds ($name, $value) {
    refuse("$name must be a non-negative number of seconds")
        if ref $value || !looks_like_number($value) || !($value >= 0 && $value - $value == 0);
    refuse("$name exceeds the supported timer range") if $value > $INT_MAX;
    return 0 + $value;
}

# The bytes that Perl's `open` would pass to the kernel for a string, or for an object that stringifies.
# Anything else gives undef.
sub system_bytes ($value) {
    return undef if !defined $value || (ref $value && !overload::Method($value, '""'));
    my $bytes = "$value";
    utf8::encode($bytes) if utf8::is_utf8($bytes);
    return $bytes;
}

sub text ($name, $value) {
    my $bytes = system_bytes($value);
    return $bytes if length $bytes && $bytes !~ /\0/;
    refuse("$name must be a non-empty string without NUL bytes");
}

1;

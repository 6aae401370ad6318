package Linux::Event::_Core::Options;

# Gathering a program's options for the core, which declares and checks them (crates/ffi/src/options).

use v5.36;

use Exporter qw(import);
use overload ();

use Linux::Event::_Core::Native  qw(call_runtime data);
use Linux::Event::_Core::Refusal qw(refuse warn_of_discarded);

our $VERSION   = '0.300';
our @EXPORT_OK = qw(
    apply_common_options check_class_method class_values coderef is_digits non_negative pairs seconds system_bytes
);

sub pairs (@list) {
    refuse('odd option list: options must be key/value pairs') if @list % 2;
    no warnings 'uninitialized';    ## no critic (ProhibitNoWarnings)
    return {@list};
}

sub check_class_method ($class) {
    refuse('must be called as a class method') if ref $class || !length $class;
    return;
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

# The last step of a constructor, which returns this in its own context.
sub apply_common_options ($object, $options) {
    data($object, $options->{data}) if defined $options->{data};
    $options->{loop}->add($object)  if $options->{loop};
    warn_of_discarded($object)      if !$options->{loop} && !defined wantarray;
    return $object;
}

# The core's rules, for one argument that Perl code keeps.
sub seconds      ($name, $value) { call_runtime('check.seconds',      $name, $value) }
sub non_negative ($name, $value) { call_runtime('check.non_negative', $name, $value) }

sub coderef ($name, $value) {
    call_runtime('check.coderef', $name, $value);
    return $value;
}

sub is_digits ($value) {
    return defined $value && !ref $value && $value =~ /\A[0-9]+\z/;
}

# The bytes that Perl's `open` would pass to the kernel for a string, or for an object that stringifies.
# Anything else gives undef.
sub system_bytes ($value) {
    return undef if !defined $value || (ref $value && !overload::Method($value, '""'));
    my $bytes = "$value";
    utf8::encode($bytes) if utf8::is_utf8($bytes);
    return $bytes;
}

1;

package Linux::Event::_Options::Framer;

# Checks the arguments of a framer declaration, and turns them into the definition that the engine
# reads: a hash of `format`, `max_frame` and every option of that format, with defaults filled in.

use v5.36;

use Linux::Event::_Core::Refusal qw(refuse refuse_bare);

our $VERSION = '0.200';

my $UNSIGNED_MAX = '18446744073709551615';
my $SIGNED_MAX   = '9223372036854775807';

# `check` takes the option's label and value, and returns the value to keep or croaks.
# `required` is how a refusal names the option when it is missing.
my %OPTION = (
    adjust            => { check => \&_adjust,  default  => 0 },
    delimiter         => { check => \&_marker,  required => 'a delimiter' },
    endian            => { check => \&_endian,  default  => 'big' },
    include_delimiter => { check => \&_boolean, default  => 0 },
    include_prefix    => { check => \&_boolean, default  => 0 },
    last_line         => { check => \&_boolean },
    offset            => { check => \&_offset,    default  => 0 },
    separator         => { check => \&_separator, default  => ' ' },
    size              => { check => \&_size,      required => 'size' },
    terminator        => { check => \&_marker,    default  => "\n" },
    max_frame         => { check => \&_max_frame },
);
my %PREFIX_BYTES = (bytes => { check => \&_prefix_bytes, default => 4 });
my %FIELD_BYTES  = (bytes => { check => \&_field_bytes,  default => 4 });

my %FRAMER = (
    DecimalLength => { options => { %OPTION{qw(separator include_prefix max_frame)} } },
    Delimiter     => { options => { %OPTION{qw(delimiter include_delimiter max_frame)} } },
    Fixed         => { options => { %OPTION{qw(size)} } },
    LengthField   => { options => { %OPTION{qw(offset endian adjust max_frame)},  %FIELD_BYTES } },
    LengthPrefix  => { options => { %OPTION{qw(endian include_prefix max_frame)}, %PREFIX_BYTES } },
    Line          => { options => { %OPTION{qw(terminator last_line max_frame)} } },
    Netstring     => { options => { %OPTION{qw(max_frame)} } },
    Varint        => { options => { %OPTION{qw(include_prefix max_frame)} } },
    U32BE         => {
        options => { %OPTION{qw(include_prefix max_frame)} },
        format  => 'LengthPrefix',
        fixed   => { bytes => 4, endian => 'big' },
    },
);

sub names () {
    my @names = sort keys %FRAMER;
    return @names;
}

# The rule for the `framer` option, which is a name, or a list of a name and its arguments.
sub option ($label, $value) {
    my ($name, @arguments) = ref $value eq 'ARRAY' ? @$value : $value;
    refuse("$label must be a name, or an array of a name and its arguments; the names are " . join ', ',
        names())
        if !$FRAMER{ $name // '' };
    return parse($name, @arguments);
}

sub parse ($name, @arguments) {
    my ($format, $options, $fixed) = $FRAMER{$name}->@{qw(format options fixed)};
    $fixed //= {};

    unshift @arguments, _positional_key($name, @arguments);
    refuse_bare("$name options must be key/value pairs") if @arguments % 2;
    my %given = @arguments;
    for my $key (sort keys %$fixed) {
        refuse_bare("$name $key is fixed at $fixed->{$key}") if exists $given{$key};
    }
    my @unknown = sort grep { !$options->{$_} } keys %given;
    refuse_bare("unknown $name options: " . join ', ', @unknown) if @unknown;

    my %definition = (format => $format // $name, max_frame => undef, %$fixed);
    for my $key (sort keys %$options) {
        my $option = $options->{$key};
        my $value  = $given{$key} // $option->{default};
        refuse_bare("$name requires $option->{required}") if !defined $value && $option->{required};
        $definition{$key} = $option->{check}->("$name $key", $value) if defined $value;
    }
    return \%definition;
}

# The value as digits without leading zeros, or undef unless it is an integer from 0 to $most.
# Comparing as text stays exact where numbers would round.
sub unsigned ($value, $most = $UNSIGNED_MAX) {
    my ($digits) = "$value" =~ /\A0*([0-9]+)\z/ or return undef;
    return (length $digits <=> length $most || $digits cmp $most) <= 0 ? $digits : undef;
}

# The option that a leading bare value stands for, if there is one.
sub _positional_key ($name, @arguments) {
    return             if !@arguments;
    return 'delimiter' if $name eq 'Delimiter';
    return 'size'      if $name eq 'Fixed' && (@arguments == 1 || ($arguments[0] // '') =~ /\A[0-9]/);
    return;
}

sub _boolean ($, $value) {
    return $value ? 1 : 0;
}

# A limit beyond 64 bits and the largest that fits are equally out of reach.
sub _max_frame ($label, $value) {
    refuse_bare("$label must be a non-negative integer") if $value !~ /\A[0-9]+\z/;
    return unsigned($value) // $UNSIGNED_MAX;
}

sub _size ($label, $value) {
    return unsigned($value) || refuse_bare("$label must be a positive integer below 2**64");
}

sub _offset ($label, $value) {
    return unsigned($value) // refuse_bare("$label must be a non-negative integer below 2**64");
}

sub _adjust ($label, $value) {
    my ($sign, $rest) = "$value" =~ /\A(-?)(.*)\z/s;
    my $magnitude = unsigned($rest, $SIGNED_MAX)
        // refuse_bare("$label must be an integer between -2**63 and 2**63");
    return $magnitude && "$sign$magnitude";
}

sub _prefix_bytes ($label, $value) {
    return $value =~ /\A[124]\z/ ? "$value" : refuse_bare("$label must be 1, 2, or 4");
}

sub _field_bytes ($label, $value) {
    return $value =~ /\A[1-8]\z/ ? "$value" : refuse_bare("$label must be an integer from 1 to 8");
}

sub _endian ($label, $value) {
    return $value =~ /\A(?:big|little)\z/ ? "$value" : refuse_bare("$label must be big or little");
}

sub _marker ($label, $value) {
    refuse_bare("$label must be a byte string") if ref $value || !utf8::downgrade($value, 1);
    refuse_bare("$label must not be empty")     if !length $value;
    return "$value";
}

sub _separator ($label, $value) {
    refuse_bare("$label must be exactly one byte")
        if ref $value || length $value != 1 || !utf8::downgrade($value, 1);
    refuse_bare("$label must not be an ASCII digit") if $value =~ /[0-9]/;
    return $value;
}

1;

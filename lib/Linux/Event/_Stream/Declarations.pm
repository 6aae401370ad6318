package Linux::Event::_Stream::Declarations;

# What each byte-stream class has declared, by topic: `framer`, `consumer` or `tls`.
# A class is examined once, at its first use, so a later declaration could have no effect.

use v5.36;

use mro ();

our $VERSION = '0.300';

my (%declared, %used);

sub declare ($class, $topic, $value) {
    $declared{$topic}{$class} = $value;
    return;
}

sub declared ($class, $topic) {
    return $declared{$topic}{$class};
}

sub inherited ($class, $topic) {
    for my $ancestor (mro::get_linear_isa($class)->@*) {
        return declared($ancestor, $topic) // next;
    }
    return undef;
}

sub mark_used ($class) {
    $used{$class} = 1;
    return;
}

sub is_used ($class) {
    return exists $used{$class};
}

1;

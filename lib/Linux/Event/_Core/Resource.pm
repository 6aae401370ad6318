package Linux::Event::_Core::Resource;

# What every resource has in common: attachment, data, and its place among threads.

use v5.36;

use Linux::Event::Loop          ();
use Linux::Event::_Core::Native qw(call call_apart hide_imports set_callbacks table);

our $VERSION = '0.200';

hide_imports();

*data = \&Linux::Event::_Core::Native::data;

sub CLONE_SKIP (@) { 1 }

sub _attach_to_loop ($self, $loop) {
    call($self, 'resource.attach', $loop);
    return $self;
}

# The functions below serve the subclasses. They are not methods, so no subclass can get in their way.

sub attaches_plainly ($class) { $class->can('_attach_to_loop') == \&_attach_to_loop }

# The callbacks of a new object: its options, and else its class's methods as first found.
sub _find_callbacks ($class, $options, @names) {
    state %methods;
    my $methods = $methods{$class} //= { map { $_ => scalar $class->can($_) } @names };
    my %found   = map { $_ => $options->{$_} // $methods->{$_} } @names;
    return { map { $found{$_} ? ($_ => $found{$_}) : () } @names };
}

# The last step of every constructor.
sub _start ($self, $options) {
    Linux::Event::_Core::Native::data($self, $options->{data}) if defined $options->{data};
    $options->{loop}->add($self)                               if $options->{loop};
    Linux::Event::_Core::Refusal::warn_of_discarded($self)     if !$options->{loop} && !defined wantarray;
    return $self;
}

# `%glue` holds the library's own subs, which stand in for callbacks or in front of them.
sub _install ($self, $callbacks, %glue) {
    return set_callbacks($self, table({ callbacks => $callbacks }, %$callbacks, %glue));
}

sub _warn_of_error ($, $error) {
    return warn "$error\n";
}

# Runs a callback whose exception becomes an Error. Returns the exception's text, or undef.
sub _try ($code, @arguments) {
    local $@ = undef;
    return eval { call_apart($code, @arguments); 1 } ? undef : "$@" =~ s/\s+\z//r;
}

1;

package Linux::Event::_Core::Callbacks;

# Finding, installing and running the callbacks of a resource.

use v5.36;

use Exporter qw(import);

use Linux::Event::_Core::Native qw(call_apart set_callbacks table);

our $VERSION   = '0.300';
our @EXPORT_OK = qw(find_callbacks install_callbacks try_callback warn_of_error);

# An option wins over a method. A class's methods are looked up once.
sub find_callbacks ($class, $options, @names) {
    state %methods;
    my $methods = $methods{$class} //= { map { $_ => scalar $class->can($_) } @names };
    my %found   = map { $_ => $options->{$_} // $methods->{$_} } @names;
    return { map { $found{$_} ? ($_ => $found{$_}) : () } @names };
}

# `%wrappers` has the library's own subs, which are called in place of the program's.
sub install_callbacks ($object, $callbacks, %wrappers) {
    return set_callbacks($object, table({ callbacks => $callbacks }, %$callbacks, %wrappers));
}

# The default on_error.
sub warn_of_error ($, $error) {
    return warn "$error\n";
}

# Runs a callback whose exception becomes an Error. Returns the exception's text, or undef.
sub try_callback ($code, @arguments) {
    local $@ = undef;
    return eval { call_apart($code, @arguments); 1 } ? undef : "$@" =~ s/\s+\z//r;
}

1;

package Linux::Event::_Loop::Lookups;

# The Loop's operations that ask the system's resolver.

use v5.36;

use Linux::Event::_Core::Native     qw(call);
use Linux::Event::_Operation::Start qw(operation);

our $VERSION = '0.300';

sub resolve ($loop, $host, @tail) {
    my $start = sub ($operation, $options) {
        call($loop, 'lookup.resolve', $operation, $host, $options);
    };
    return operation($loop, resolve => \@tail, $start, 1);
}

sub reverse_lookup ($loop, $address, @tail) {
    my $literal = $address isa Linux::Event::Address ? $address->host : $address;
    my $start   = sub ($operation, $) { call($loop, 'lookup.reverse', $operation, $literal) };
    return operation($loop, reverse_lookup => \@tail, $start);
}

1;

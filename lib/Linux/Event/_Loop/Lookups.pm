package Linux::Event::_Loop::Lookups;

# The Loop's operations that ask the system's resolver.

use v5.36;

use Socket ();

use Linux::Event::_Core::Native    qw(call);
use Linux::Event::_Core::Operation qw(operation);
use Linux::Event::_Core::Options   qw(integer optional);
use Linux::Event::_Core::Refusal   qw(refuse);

our $VERSION = '0.200';

my %FAMILY = (
    inet  => Socket::AF_INET,
    inet6 => Socket::AF_INET6,
    map { $_ => $_ } Socket::AF_INET, Socket::AF_INET6
);
my %RULES = (family => optional(\&_family), port => integer(0, 65535));

sub resolve ($loop, $host, @tail) {
    my $start = sub ($operation, $options) {
        call($loop, 'lookup.resolve', $operation, $host, $options->{port} // 0, $options->{family});
    };
    return operation($loop, resolve => \@tail, $start, \%RULES);
}

sub reverse_lookup ($loop, $address, @tail) {
    my $literal = $address isa Linux::Event::Address ? $address->host : $address;
    my $start   = sub ($operation, $) { call($loop, 'lookup.reverse', $operation, $literal) };
    return operation($loop, reverse_lookup => \@tail, $start);
}

sub _family ($name, $family) {
    return $FAMILY{$family} // refuse("$name must be inet, inet6, AF_INET or AF_INET6");
}

1;

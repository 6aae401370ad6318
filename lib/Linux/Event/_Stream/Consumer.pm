package Linux::Event::_Stream::Consumer;

# Native consumers, as far as a class is concerned: checking a provider's table, and starting a swap.

use v5.36;

use Linux::Event::_Core::Native  qw(call);
use Linux::Event::_Core::Refusal qw(refuse);

our $VERSION = '0.300';

my $ABI_VERSION   = 1;
my $SMALLEST_SIZE = 64;
my %FLAG          = (starts_paused => 1, wants_flush => 2, is_raw => 4);
my $ALL_FLAGS     = 7;

sub examine ($declaration) {
    refuse(
        "native consumer ABI version mismatch: $declaration->{abi_version} is declared, and $ABI_VERSION is supported"
    ) if $declaration->{abi_version} != $ABI_VERSION;
    my $table = describe_operations($declaration->{operations_address});
    my %flags = map { $_ => $table->{flags} & $FLAG{$_} ? 1 : 0 } keys %FLAG;
    my $fault = _fault($table, %flags);
    refuse("the native consumer's operations table $fault") if $fault;
    return {
        address  => 0 + $declaration->{operations_address},
        provider => $declaration->{provider},
        flags    => \%flags
    };
}

sub callbacks ($consumer) {
    return (
        consumer_create  => sub ($stream) { create_context($stream, $consumer->@{qw(address provider)}) },
        consumer_message => \&message,
        consumer_input   => \&input,
        consumer_flush   => \&flush,
        consumer_event   => \&event,
        consumer_swap    => \&finish_swap,
    );
}

# Ahead of a transition. If the new provider's `create` fails, nothing has changed.
sub prepare_swap ($stream, $old, $new) {
    refuse('an object without a native consumer cannot change to a class that has one') if $new && !$old;
    return if !$old || ($new && $new->{address} == $old->{address});
    my $successor = $new && create_successor($stream, $new->@{qw(address provider)});
    refuse('stream is closed') if call($stream, 'stream.is_closed');
    call($stream, 'consumer.replace', $new && $new->{flags}, begin_swap($stream, $successor) ? 1 : 0);
    return;
}

sub _fault ($table, %flag) {
    return 'has an incompatible ABI version' if $table->{abi_version} != $ABI_VERSION;
    return 'is smaller than ABI v1'          if $table->{struct_size} < $SMALLEST_SIZE;
    return 'has unsupported flags'           if $table->{flags} & ~$ALL_FLAGS;
    return 'is incomplete'
        if !length $table->{name} || grep { !$table->{$_} } qw(create event destroy),
        $flag{is_raw} ? () : 'message';
    return 'wants a flush without a flush function'    if $flag{wants_flush} && !$table->{flush};
    return 'wants raw input without an input function' if $flag{is_raw}      && !$table->{input};
    return undef;
}

1;

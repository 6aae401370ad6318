package Linux::Event::_Loop::Operations;

# The Loop's own one-shot operations.

use v5.36;

use Linux::Event::_Core::Native     qw(call);
use Linux::Event::_Operation::Start qw(operation);

our $VERSION = '0.300';

sub sleep ($loop, $seconds, @tail) {
    return operation(
        $loop,
        sleep => \@tail,
        sub ($operation, $) { call($operation, 'operation.sleep', $seconds) }
    );
}

sub readiness ($loop, $name, $handle, @tail) {
    my $start = sub ($operation, $) {
        my $io = $loop->io($handle, $name eq 'readable' ? 'r' : 'w', sub (@) { $operation->done_now });

        # The child of a fork keeps `io` handles, and drops the hook without calling it.
        my $guard = bless \$io, __PACKAGE__ . '::Guard';
        $operation->on_cancel(sub () { $$guard->cancel });
    };
    return operation($loop, $name, \@tail, $start);
}

sub Linux::Event::_Loop::Operations::Guard::DESTROY ($guard) { $$guard && $$guard->cancel }
sub Linux::Event::_Loop::Operations::Guard::CLONE_SKIP (@)   { 1 }

# `$class` is Signal, which the Loop has loaded.
sub next_signal ($loop, $class, $signals, @tail) {
    my $start = sub ($operation, $) {

        # The subscription outlasts the callback, so one that asks again leaves the signal no gap.
        my $on_signal = sub ($signal, $number, @) {
            local $@ = undef;
            my $failure = eval { $operation->done_now($number); 1 } ? undef : $@;
            $signal->cancel;
            die $failure if defined $failure;
        };
        my $signal = $class->new(loop => $loop, signals => $signals, on_signal => $on_signal);
        $operation->on_cancel(sub () { $signal->cancel });
    };
    return operation($loop, next_signal => \@tail, $start);
}

1;

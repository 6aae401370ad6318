package Linux::Event::_Backend::Shared;

# What the framework back ends agree on: which Loop each one uses, before and after a fork.

use v5.36;

our $VERSION = '0.300';

use Exporter qw(import);
use Linux::Event::Loop;
use Scalar::Util qw(weaken);

use constant { SHORTEST_INTERVAL => 1e-9, LONGEST_DELAY => 1e10 };

our @EXPORT_OK = qw(
    $SHARED LONGEST_DELAY SHORTEST_INTERVAL claim_loop delay is_inherited leave_shared_loop shared_loop
);

our $SHARED;    # the default Loop, as a back end last saw it
my %holder;     # for each framework, its loop object that uses the default Loop

# The Loop of a framework that has no loop object. In a child, that is the inherited one, with its
# watchers, unless something has already asked for a new default.
sub shared_loop () {
    return $SHARED if $SHARED && !$SHARED->after_fork;
    return $SHARED = Linux::Event::Loop->default;
}

# The Loop for a framework's loop object, which keeps it under the key `native`. Only one object of a
# framework gets the default Loop: programs make further ones in order to block in isolation.
sub claim_loop ($framework, $object) {
    my $held = $holder{$framework} && $holder{$framework}{native};
    return Linux::Event::Loop->new if $held && $held == ($SHARED // Linux::Event::Loop->default);
    weaken($holder{$framework} = $object);
    return $SHARED = Linux::Event::Loop->default;
}

# For a child that must not run its parent's watchers. The old Loop is never freed, because the child
# may close that Loop's descriptors by number and then reuse the numbers.
sub leave_shared_loop ($only = $SHARED) {
    state @left;
    return if !$SHARED || $only != $SHARED;
    push @left, $SHARED;
    undef $SHARED;
}

# Every method of a Loop dies in a child that has not called after_fork.
sub is_inherited ($loop) {
    local ($@, $SIG{__DIE__}) = ('', 'DEFAULT');
    return !eval { $loop->running; 1 };
}

# Frameworks take any number as a delay, where a Timer refuses what is negative or endless.
sub delay ($seconds) {
    !($seconds && $seconds > 0) ? 0 : $seconds < LONGEST_DELAY ? 0 + $seconds : LONGEST_DELAY;
}

# guarded_timer($after, $every, $callback) is XS. It starts a Timer on the shared Loop, and returns an
# object whose end cancels it. It comes here for a Loop, or for an argument that needs converting.
sub _prepare_guarded_timer ($after, $every, $callback) {
    my @seconds = map { unpack 'F', pack 'F', delay($_) } $after, $every;
    my $code    = \&$callback;
    shared_loop();
    return guarded_timer($seconds[0], $seconds[1], $code);
}

sub CLONE (@) { ($SHARED, %holder) = () }

1;

use v5.36;

use Test::More;

use lib 't/lib';
use Local::Test qw(in_child);

# The frameworks' own suites for back ends. They also put upper limits on real time, which a busy host
# can miss, so a run in which only those fail is repeated.
my $ATTEMPTS = 10;
my $LATENESS = qr/took no more than|Future::IO->(?:sleep|alarm)\b/;

sub passes ($name, $source) {
    my ($status, $output);
    for (1 .. $ATTEMPTS) {
        ($status, $output) = in_child($source);
        my @failures = $output =~ /^not ok .*/mg;
        my $was_late = @failures || $output =~ /Test timed out before/;
        last if !$was_late || grep { !/$LATENESS/ } @failures;
    }
    my $checks = () = $output =~ /^ok /mg;
    ok($status == 0 && $checks, "$name: $checks checks") || diag $output;
}

local $ENV{TEST_QUICK_TIMERS} = 1;
passes "IO::Async::LoopTests, $_", "use IO::Async::LoopTests; run_tests('IO::Async::Loop::LinuxEvent', '$_')"
    for qw(io timer signal idle process control metrics);

passes "Test::Future::IO::Impl, $_",
    "use Test2::V0; use Test::Future::IO::Impl; use Future::IO::Impl::LinuxEvent; run_tests('$_'); done_testing"
    for qw(accept connect sleep sysread syswrite waitpid);

done_testing;

use v5.36;
use lib 't/lib';

use Linux::Event::Kernel::Timer;
use Linux::Event::Test::Clock;
use Local::Test qw(loop_sleeps refused wait_for);
use POSIX       ();
use Test::More;
use Time::HiRes qw(time);

# No test sets the machine's clock. The core's own tests cover what follows when it is set.
my $loop = Linux::Event::Loop->new;
my @calls;

sub timer (%options) {
    return Linux::Event::Kernel::Timer->new(
        loop     => $loop,
        on_timer => sub ($) { push @calls, time },
        %options
    );
}

# The timerfds on the wall clock that the kernel cancels when it is set.
sub clock_watchers () {
    return scalar grep {
        my $info;
        open($info, '<', $_) && join('', readline $info) =~ /^clockid:\ 0$ .* ^settime\ flags:\ 03$/msx;
    } glob '/proc/self/fdinfo/*';
}

subtest 'it fires when the wall clock reaches the time' => sub {
    timer(after => 100)->cancel;
    is clock_watchers(), 0, 'an ordinary Timer does not watch that clock';
    my @times  = map { time + $_ } 0.02, 0.04;
    my @timers = (timer(at_epoch => $times[0]), timer(after => 100)->reschedule(at_epoch => $times[1]));
    is clock_watchers(), 1, 'one timerfd serves the Loop';
    $loop->run_until_idle;
    cmp_ok $calls[$_], '>=', $times[$_] - 2e-6, 'not early' for 0, 1;
    loop_sleeps($loop);

    @calls = ();
    timer(at_epoch => 1);
    $loop->run_once(0);
    is scalar @calls, 1, 'a past time fires in the next turn';
};

subtest 'repeats keep to the wall clock' => sub {
    my $timer = timer(at_epoch => 0, every => 7);
    @calls = ();
    wait_for $loop, sub { @calls };
    my $next = time + $timer->deadline - Linux::Event::Kernel::Timer->now;
    cmp_ok abs($next - 7 * POSIX::round($next / 7)), '<', 0.5, 'the next is on a whole number of intervals';
    $timer->cancel;
};

subtest 'a test clock brings it on' => sub {
    my $clock = Linux::Event::Test::Clock->new;
    my $timer = timer(at_epoch => time + 3600);
    $clock->advance(3000);
    $loop->run_once(0);
    is $timer->state, 'active', 'not before its time';
    $clock->advance(601);
    $loop->run_once(0);
    is $timer->state, 'expired', 'but then';
};

subtest 'a clone follows the clock in the child' => sub {
    my $timer = timer(at_epoch => time + 0.05);
    my $child = $loop->fork(clone => [$timer]) // die "fork: $!";
    $loop->run_until_idle;
    POSIX::_exit($timer->state eq 'expired' && clock_watchers() == 1 ? 0 : 1) if !$child;
    waitpid $child, 0;
    is $?, 0, 'with a timerfd of its own';
};

is timer(loop => undef, at_epoch => time)->deadline, undef, 'it has no deadline before attachment';
refused sub { timer(at_epoch => 1, $_ => 1) }, 'mutually exclusive' for qw(after at);
refused sub { timer(at_epoch => $_) }, 'at_epoch must be a non-negative number' for -1, 'noon', undef;

done_testing;

#!/usr/bin/env perl
use v5.36;
use lib 't/lib';

use Linux::Event::Test::Clock;
use Local::Loop    qw(is_near is_readable ready_pair real_time timer);
use Local::Sources qw(stream);
use Local::Test    qw(refused tcp_pair wait_for);
use Test::More;
use Time::HiRes qw(clock_gettime CLOCK_PROCESS_CPUTIME_ID);

sub now ()       { Linux::Event::Kernel::Timer->now }
sub new_clock () { Linux::Event::Test::Clock->new }

subtest 'the clock stands still until it is advanced' => sub {
    my $before = now();
    my $clock  = new_clock();
    my $start  = now();
    cmp_ok $start, '>=', $before, 'it starts from the present';
    Time::HiRes::sleep(0.002);
    is now(), $start, 'frozen';
    $clock->advance($_) for 0, 0.5, 3600;
    is_near now(), $start + 3600.5, 'advanced';
};

subtest 'advance runs no callback' => sub {
    my $early = Linux::Event::Loop->new;
    my $calls = 0;
    timer($early, sub ($) { $calls++ }, after => 600);
    $early->poll;
    my $clock = new_clock();
    my $late  = Linux::Event::Loop->new;
    timer($late, sub ($) { $calls++ }, after => 600);
    $clock->advance(600);
    is $calls, 0, 'not yet';
    $_->run_once for $early, $late;
    is $calls, 2, 'the next turn does, on Loops older and younger than the Clock';
};

subtest 'the timeouts of run_once and turn are real' => sub {
    my $clock = new_clock();
    my $loop  = Linux::Event::Loop->new;
    my $timer = timer($loop, sub { }, after => 0.001);
    my ($start, $cpu) = (real_time(), clock_gettime(CLOCK_PROCESS_CPUTIME_ID));
    is $loop->run_once(200) + $loop->turn(0.2), 0, 'nothing falls due';
    cmp_ok real_time() - $start,                           '>=', 0.4, 'while real time passes';
    cmp_ok clock_gettime(CLOCK_PROCESS_CPUTIME_ID) - $cpu, '<',  0.1, 'and the Loop sleeps';
};

subtest 'run_for follows the clock, and real I/O goes on' => sub {
    my $clock = new_clock();
    my $loop  = Linux::Event::Loop->new;
    my ($near, $far) = ready_pair();
    my $reads = 0;
    $loop->watch(fh => $near, read => sub ($) { $reads++; $clock->advance(1000) });
    $loop->run_for(3500);
    is $reads, 4, 'it ends when the clock passes its deadline';

    my $until = real_time() + 0.02;
    $loop->watch(fh => $near, read => sub ($) { $clock->advance(1) if real_time() > $until });
    $loop->run_for(0.001);
    cmp_ok real_time(), '>', $until, 'and not before';
};

subtest 'poll_fd follows the clock' => sub {
    my $clock = new_clock();
    my $loop  = Linux::Event::Loop->new;
    my $fd    = $loop->poll_fd;
    timer($loop, sub { }, after => $_) for 0.001, 3600;
    ok !is_readable($fd, 0.02), 'quiet while it is frozen';
    $clock->advance(1);
    ok is_readable($fd, 30), 'readable once a Timer is due';
    $loop->poll;
    ok !is_readable($fd), 'quiet after its delivery';
};

subtest 'a one-hour idle timeout on a real socket' => sub {
    my $clock = new_clock();
    my $loop  = Linux::Event::Loop->new;
    my ($near, $far) = tcp_pair();
    my $heard;
    my $stream = stream($loop, $near, idle_timeout => 3600, on_data => sub (@) { $heard = 1 });
    $clock->advance(3599);
    syswrite $far, 'x';
    wait_for $loop, sub { $heard };
    $clock->advance(3599);
    $loop->poll;
    is $stream->state, 'active', 'activity restarts it';
    $clock->advance(1);
    $loop->poll;
    is $stream->last_error && $stream->last_error->operation, 'idle', 'silence ends it';
};

subtest 'afterwards the clock runs, and keeps its lead' => sub {
    my $clock = new_clock();
    my $loop  = Linux::Event::Loop->new;
    my $fd    = $loop->poll_fd;
    $clock->advance(86_400);
    my $timer = timer($loop, sub { }, after => 0.01);
    $loop->poll;
    my $last = now();
    undef $clock;
    cmp_ok now(), '>=', $last, 'time does not run backwards';
    ok is_readable($fd, 30), 'a Timer from before wakes the Loop';
    $loop->poll;
    is $timer->state, 'expired', 'and fires';

    my $start = real_time();
    timer($loop, sub { }, after => 0.02);
    is $loop->run_once(30_000), 1, 'so does a new one';
    cmp_ok real_time() - $start, '>=', 0.02, 'after its real delay';
};

subtest 'refusals' => sub {
    refused sub { Linux::Event::Test::Clock->new(speed => 2) }, 'unknown options: speed';
    my $clock = new_clock();
    my $start = now();
    refused \&new_clock, 'already', 'a second Clock';
    refused sub { $clock->advance($_) }, 'non-negative', 'advance(' . ($_ // 'undef') . ')'
        for -1, undef, 'soon', [], 'NaN', 'Inf';
    refused sub { $clock->advance($_) }, qr/too large|overflow/, "advance($_)" for 1e300, 18446744073;
    is now(), $start, 'the first Clock is undisturbed';
};

done_testing;

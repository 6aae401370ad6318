#!/usr/bin/env perl
use v5.36;
use lib 't/lib';

use List::Util  qw(min);
use Local::Loop qw(real_time timer timerfd_count);
use Local::Test qw(fd_count);
use Test::More;
use Time::HiRes ();

sub now () { Linux::Event::Kernel::Timer->now }

sub seconds_until_wake ($timerfd) {
    open my $info, '<', "/proc/self/fdinfo/$timerfd" or die "fdinfo: $!";
    my $text = join '', readline $info;
    my ($seconds, $nanoseconds) = $text =~ /^it_value: \((\d+), (\d+)\)/m or die "no it_value in: $text";
    my ($flags) = $text =~ /^settime flags: (\d+)/m;
    return ($seconds + $nanoseconds / 1e9, oct $flags);
}

subtest 'now reads the monotonic clock afresh' => sub {
    my $loop  = Linux::Event::Loop->new;
    my $check = sub (@) {
        my ($before, $now, $after) = (real_time(), now(), real_time());
        ok $before - 1e-6 <= $now && $now <= $after + 1e-6, 'between two readings of it';
    };
    $check->();
    timer($loop, sub ($) { Time::HiRes::sleep(0.002); $check->() });
    $loop->poll;
};

subtest 'every schedule fires in real time, and never early' => sub {
    my $loop = Linux::Event::Loop->new;
    for my $schedule ([after => 0.01], [at => undef], [every => 0.01]) {
        my $start = real_time();
        my $fired;
        timer(
            $loop,
            sub ($timer) { $fired = real_time(); $timer->cancel },
            $schedule->[0] => $schedule->[1] // $start + 0.01
        );
        $loop->run_until_idle;
        cmp_ok $fired - $start, '>=', 0.01 - 1e-6, $schedule->[0];
    }
};

subtest 'an earlier deadline wakes a Loop that was armed for a later one' => sub {
    my $loop = Linux::Event::Loop->new;
    my $late = timer($loop, sub { }, after => 3600);
    $loop->poll;
    timer($loop, sub { }, after => 0.005);
    is $loop->run_once(30_000), 1, 'by attachment';
    $loop->poll;
    $late->reschedule(after => 0.005);
    is $loop->run_once(30_000), 1, 'by reschedule';
};

subtest 'one timerfd, made when first needed' => sub {
    my $before = timerfd_count();
    my $loop   = Linux::Event::Loop->new;
    $loop->poll;
    timer(undef, sub { })->state;
    is timerfd_count(), $before, 'not for a Loop without timers';
    timer($loop, sub { }, after => 60);
    $loop->poll;
    my $descriptors = fd_count();
    timer($loop, sub { }, after => 60 + $_) for 1 .. 10_000;
    $loop->poll;
    is fd_count(),                           $descriptors, 'more Timers take no descriptors';
    is timerfd_count(),                      $before + 1,  'there is one';
    is $loop->stats->{timerfd_create_calls}, 1,            'made once';
    undef $loop;
    is timerfd_count(), $before, 'and closed with the Loop';
};

subtest 'timeouts that never fire cost no system call' => sub {
    my $loop = Linux::Event::Loop->new;
    timer($loop, sub { }, after => 600);
    $loop->run_once(1);
    is $loop->stats->{timerfd_settime_calls}, 1, 'armed for the first';
    for (1 .. 100) {
        timer($loop, sub { }, after => 700)->reschedule(after => 800)->cancel;
        $loop->poll;
    }
    is $loop->stats->{timerfd_settime_calls}, 1, 'not for later ones';
    timer($loop, sub { }, after => 500 - $_) for 1 .. 100;
    $loop->run_once(1);
    is $loop->stats->{timerfd_settime_calls}, 2, 'and once a turn for earlier ones';
};

subtest 'once it can be seen, the timerfd follows the earliest deadline' => sub {
    my $loop   = Linux::Event::Loop->new;
    my @timers = map {
        timer($loop, sub { }, after => $_)
    } 1000, 2000;
    my $timerfd = $loop->resources->{timer_fd};
    for my $step (
        ['at first', sub { }],
        [
            'an earlier one',
            sub {
                push @timers, timer($loop, sub { }, after => 500);
            }
        ],
        ['cancelled', sub { pop(@timers)->cancel }],
        ['postponed', sub { $timers[0]->reschedule(after => 3000) }],
        )
    {
        $step->[1]->();
        my $earliest = min map { $_->deadline } @timers;
        my ($before, $seconds, $flags, $after) = (now(), seconds_until_wake($timerfd), now());
        ok $before + $seconds <= $earliest + 1e-3 && $earliest - 1e-3 <= $after + $seconds, $step->[0];
        is $flags, 1, 'as an absolute time';
    }
};

done_testing;

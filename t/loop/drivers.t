#!/usr/bin/env perl
use v5.36;
use lib 't/lib';

use Local::Loop qw(once_asleep ready_pair real_time timer);
use Local::Test qw(loop_sleeps refused);
use Test::More;

my %DRIVE = (
    run            => sub ($loop) { $loop->run },
    run_for        => sub ($loop) { $loop->run_for(3600) },
    run_once       => sub ($loop) { $loop->run_once },
    poll           => sub ($loop) { $loop->poll },
    run_until_idle => sub ($loop) { $loop->run_until_idle },
);

subtest 'run goes on when nothing is attached' => sub {
    my $loop = Linux::Event::Loop->new;
    local $SIG{USR1} = sub ($) { $loop->stop; pass 'it waited until stop' };
    plan tests => 2;
    my $sender = once_asleep(sub ($pid) {
        kill USR1 => $pid;
    });
    is_deeply [$loop->run], [], 'and returns nothing';
};

subtest 'run_for' => sub {
    my $loop  = Linux::Event::Loop->new;
    my $start = real_time();
    is_deeply [$loop->run_for(0.0305)], [], 'returns nothing';
    cmp_ok real_time() - $start, '>=', 0.0305, 'after the whole time, though the Loop is empty';

    my $calls = 0;
    $loop->defer(sub { $calls++ });
    $loop->run_for(0);
    is $calls, 0, 'zero makes no turn';

    my ($near, $far) = ready_pair();
    $loop->watch(fh => $near, read => sub ($) { });
    $start = real_time();
    $loop->run_for(0.03);
    is $calls, 1, 'work is delivered';
    cmp_ok real_time() - $start, '>=', 0.03, 'and endless work neither shortens nor prolongs it for ever';
};

subtest 'run_once' => sub {
    my $loop  = Linux::Event::Loop->new;
    my $start = real_time();
    is $loop->run_once(30), 0, 'returns 0 on timeout';
    cmp_ok real_time() - $start, '>=', 0.03, 'which is in milliseconds';
    for my $limit ([], [-1], [-500], [2147483647]) {
        my $timer = timer($loop, sub { }, after => 0.005);
        is $loop->run_once(@$limit), 1,         "run_once(@$limit) waits for work";
        is $timer->state,            'expired', 'and delivers it';
    }
    timer($loop, sub { }, after => 3600);
    is $loop->run_once(0), 0, 'zero does not wait';
    is $loop->poll,        0, 'nor does poll';
};

subtest 'a wake with nothing due is not a turn' => sub {
    my $loop  = Linux::Event::Loop->new;
    my $early = timer($loop, sub { }, after => 0.02);
    $loop->poll;
    $early->cancel;
    my $start = real_time();
    is $loop->run_once(60), 0, 'it is not counted';
    cmp_ok real_time() - $start, '>=', 0.06, 'and the driver waits out its time';
};

subtest 'the ready count is of sources' => sub {
    for my $driver (qw(run_once poll)) {
        my $loop  = Linux::Event::Loop->new;
        my @pairs = map { [ready_pair()] } 1 .. 2;
        my $calls = 0;
        my $count = sub (@) { $calls++ };
        $loop->watch(fh => $_->[0], read => $count, write => $count) for @pairs;
        timer($loop, $count)                                         for 1 .. 3;
        $loop->defer($count)                                         for 1 .. 3;
        is $loop->$driver, 4,  "$driver: two descriptors, the timers and the deferred calls";
        is $calls,         10, 'though there were more callbacks';
    }
};

subtest 'running' => sub {
    for my $name (sort keys %DRIVE) {
        my ($loop, $other) = map { Linux::Event::Loop->new } 1 .. 2;
        my @seen = $loop->running;
        $loop->defer(sub { push @seen, $loop->running, $other->running; $loop->stop });
        $DRIVE{$name}->($loop);
        is_deeply [@seen, $loop->running], [0, 1, 0, 0], "only under $name, and only for that Loop";
    }
};

subtest 'drivers do not nest' => sub {
    for my $outer (sort keys %DRIVE) {
        my $loop = Linux::Event::Loop->new;
        my $went_on;
        $loop->defer(sub {
            refused sub { $DRIVE{$_}->($loop) }, 'already running', "$_ in $outer" for sort keys %DRIVE;
        });
        $loop->defer(sub { $went_on = $loop->running; $loop->stop });
        $DRIVE{$outer}->($loop);
        ok $went_on, "$outer goes on";
    }
};

subtest 'a callback may drive another Loop' => sub {
    my ($outer, $inner) = map { Linux::Event::Loop->new } 1 .. 2;
    my @log;
    timer($inner, sub ($) { push @log, 'inner ' . $outer->running . $inner->running; $inner->stop });
    timer($outer, sub ($) { $inner->run; push @log, 'back' });
    timer($outer, sub ($) { push @log, 'next'; $outer->stop });
    $outer->run;
    is_deeply \@log, ['inner 11', 'back', 'next'], 'and its stop is its own';
};

subtest 'bad times are refused' => sub {
    my $loop = Linux::Event::Loop->new;
    refused sub { $loop->run_for($_) }, 'finite non-negative', "run_for($_)"
        for -1, -1e-9, 'Inf', '-Inf', 'NaN';
    refused sub { $loop->run_for($_) },  'too large', "run_for($_)"  for 18446744073, 1e300;
    refused sub { $loop->run_once($_) }, 'too large', "run_once($_)" for 2147483648,  1e30;
    is $loop->running, 0, 'the Loop is not left running';
    my $timer = timer($loop, sub ($) { $loop->stop }, after => 0.005);
    $loop->run_for(18446744072);
    is $timer->state, 'expired', 'the longest time does not wrap round';
};

subtest 'callbacks run in void context' => sub {
    my $loop = Linux::Event::Loop->new;
    my ($near, $far) = ready_pair();
    my @contexts;
    my $callback = sub (@) { push @contexts, wantarray };
    timer($loop, $callback);
    $loop->defer($callback);
    $loop->watch(fh => $near, read => $callback);
    $loop->io($far, 'w', $callback);
    my @ignored = $loop->run_once;
    is_deeply \@contexts, [(undef) x 4], 'whatever the context of the driver';
};

subtest 'an idle Loop uses no CPU' => sub {
    my $loop = Linux::Event::Loop->new;
    timer($loop, sub { }, after => $_) for 0, 3600;
    $loop->defer(sub { });
    loop_sleeps $loop;
};

done_testing;

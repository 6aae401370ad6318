#!/usr/bin/env perl
use v5.36;
use lib 't/lib';

use Local::Loop    qw(is_readable ready_pair real_time timer);
use Local::Sources qw(each_source line_stream);
use Local::Test    qw(exception unix_pair);
use Test::More;

my $PATIENCE = 30;

# A foreign loop: it polls only when the descriptor is readable.
sub serve_until ($loop, $condition) {
    until ($condition->()) {
        return 0 if !is_readable($loop->poll_fd, $PATIENCE);
        $loop->poll;
    }
    return 1;
}

subtest 'the number is constant' => sub {
    my $loop = Linux::Event::Loop->new;
    my $fd   = $loop->poll_fd;
    like $fd, qr/\A\d+\z/, 'an integer';
    ok !is_readable($fd), 'quiet on an empty Loop';
    timer($loop, sub { });
    $loop->run_once;
    is $loop->poll_fd, $fd, 'the same after use';
};

for my $when ('before', 'after') {
    each_source "readable exactly while there is work, when fetched $when it" => sub ($source) {
        my $loop = Linux::Event::Loop->new;
        $loop->poll_fd if $when eq 'before';
        my $calls = 0;
        my $probe = $source->{start}->($loop, sub (@) { $calls++ });
        ok serve_until($loop, sub { $calls }), $source->{name};
        ok !is_readable($loop->poll_fd),       'quiet afterwards';
    };
}

subtest 'it follows the earliest timer with no driver call' => sub {
    my $loop  = Linux::Event::Loop->new;
    my $fd    = $loop->poll_fd;
    my $timer = timer($loop, sub { }, after => 3600);
    ok !is_readable($fd), 'quiet before the deadline';
    my $start = real_time();
    $timer->reschedule(after => 0.02);
    ok is_readable($fd, $PATIENCE), 'readable after an earlier one';
    cmp_ok real_time() - $start, '>=', 0.02, 'not early';
    $timer->reschedule(after => 3600);
    ok !is_readable($fd), 'quiet once that is postponed';
    timer($loop, sub { }, after => 0.01)->cancel;
    ok !is_readable($fd, 0.05), 'a cancelled deadline does not wake it';
};

subtest 'cancelled deferred work is not work' => sub {
    my $loop   = Linux::Event::Loop->new;
    my $fd     = $loop->poll_fd;
    my $handle = $loop->defer(sub { });
    ok is_readable($fd), 'readable while queued';
    $handle->cancel;
    $loop->poll;
    ok !is_readable($fd), 'quiet afterwards';
};

subtest 'leftovers keep it readable' => sub {
    my ($calls, @keep);
    my $count = sub (@) { $calls++ };
    my $edges = sub ($loop, $read) {
        push @keep, [ready_pair()] for 1 .. 3;
        $loop->watch(fh => $_->[0], edge_triggered => 1, read => $read) for @keep[-3 .. -1];
    };
    for my $case (
        ['timers over the cap',         1500, sub ($loop) { timer($loop, $count) for 1 .. 1500 }],
        ['deferred calls over the cap', 1500, sub ($loop) { $loop->defer($count) for 1 .. 1500 }],
        [
            'a timer made by a timer',
            1,
            sub ($loop) {
                timer($loop, sub ($) { timer($loop, $count) });
            }
        ],
        [
            'a call deferred by a timer',
            1,
            sub ($loop) {
                timer($loop, sub ($) { $loop->defer($count) });
            }
        ],
        [
            'events after a stop',
            3,
            sub ($loop) {
                $edges->($loop, sub ($) { $calls++; $loop->stop });
            }
        ],
        [
            'events after an exception',
            3,
            sub ($loop) {
                $edges->($loop, sub ($) { die "first\n" if !$calls++ });
            }
        ],
        [
            'events over the capacity', 3,
            sub ($loop) { $loop->set_event_capacity(1); $edges->($loop, $count) }
        ],
        [
            'frames after an exception',
            3,
            sub ($loop) {
                push @keep, my ($near, $far) = unix_pair();
                syswrite $far, "a\nb\nc\n";
                line_stream($loop, $near, on_message => sub (@) { die "first\n" if !$calls++ });
            }
        ],
        )
    {
        my ($name, $expected, $prepare) = @$case;
        my $loop = Linux::Event::Loop->new;
        my $fd   = $loop->poll_fd;
        $calls = 0;
        $prepare->($loop);
        exception(sub { $loop->poll });
        cmp_ok $calls, '<', $expected, "$name: one turn is not enough";
        ok serve_until($loop, sub { $calls == $expected }), 'the rest follows';
        ok !is_readable($fd),                               'then it is quiet';
    }
};

subtest 'one Loop drives another' => sub {
    my ($outer, $inner) = map { Linux::Event::Loop->new } 1 .. 2;
    $outer->watch(fd => $inner->poll_fd, read => sub ($) { $inner->poll });
    my $ticks = 0;
    timer($inner, sub ($) { $outer->stop if ++$ticks == 3 }, every => 0.002);
    $outer->run_for($PATIENCE);
    is $ticks, 3, 'through poll_fd';
};

done_testing;

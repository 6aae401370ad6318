#!/usr/bin/env perl
use v5.36;
use lib 't/lib';

use Linux::Event::Test::Clock;
use Local::Loop qw(is_near ready_pair timer);
use Local::Test qw(exception);
use Test::More;

my $clock = Linux::Event::Test::Clock->new;
my @log;

sub now () { Linux::Event::Kernel::Timer->now }

sub named ($loop, $name, %schedule) {
    timer($loop, sub ($) { push @log, $name }, %schedule);
}

sub after ($loop, $seconds) {
    @log = ();
    $clock->advance($seconds);
    $loop->poll;
    return "@log";
}

subtest 'never early, by a nanosecond' => sub {
    my $loop = Linux::Event::Loop->new;
    named($loop, 'a', after => 0.000_001);
    is after($loop, 999e-9), '',  'not before';
    is after($loop, 1e-9),   'a', 'at the deadline';
    is after($loop, 60),     '',  'once';
};

subtest 'earlier deadlines first, equal ones in order of scheduling' => sub {
    my $loop = Linux::Event::Loop->new;
    named($loop, $_, after => $_) for 3, 1, 2;
    is after($loop, 5), '1 2 3', 'by deadline';

    my $late   = named(undef, 'attached last', after => 1);
    my @timers = map { named($loop, $_, after => 1) } 'a' .. 'e';
    $timers[1]->reschedule(after => 1);
    $timers[0]->reschedule(after => 9)->reschedule(after => 1);
    $loop->add($late);
    is after($loop, 1), 'c d e b a attached last', 'attachment or the last reschedule counts';

    my $postponed = named($loop, 'postponed', after => 1);
    named($loop, 'before', after => 2);
    $postponed->reschedule(after => 2);
    named($loop, 'after', after => 2);
    is after($loop, 1), '',                       'a postponed Timer misses its old deadline';
    is after($loop, 1), 'before postponed after', 'and keeps its place at the new one';
};

subtest 'zero and past deadlines fire on the next turn' => sub {
    my $loop = Linux::Event::Loop->new;
    @log = ();
    named($loop, 'zero',  after => 0);
    named($loop, 'past',  at    => now() - 0.5);
    named($loop, 'epoch', at    => 0);
    named($loop, 'moved', after => 60)->reschedule(after => 0);
    is "@log",          '',                      'never inline';
    is after($loop, 0), 'epoch past zero moved', 'in order';
};

subtest 'what a timer callback schedules waits for a later turn' => sub {
    my $loop  = Linux::Event::Loop->new;
    my $other = named($loop, 'other', after => 60);
    my $first = sub ($timer) {
        push @log, 'first';
        return if $timer->data;
        $timer->data('again');
        named($loop, 'new', at => 0);
        $_->reschedule(at => 0) for $other, $timer;
    };
    timer($loop, $first);
    named($loop, 'second');
    is after($loop, 0), 'first second',    'however overdue, and without holding up what was due';
    is after($loop, 0), 'new other first', 'it comes next';
};

subtest 'at most 1024 callbacks a turn' => sub {
    my $loop = Linux::Event::Loop->new;
    my ($near, $far) = ready_pair();
    my $reads = 0;
    $loop->watch(fh => $near, read => sub ($) { $reads++ });
    named($loop, $_, after => 1) for 1 .. 2500;
    is after($loop, 1), "@{[1 .. 1024]}",    'the first batch';
    is after($loop, 0), "@{[1025 .. 2048]}", 'the second';
    is after($loop, 0), "@{[2049 .. 2500]}", 'the rest';
    is $reads, 3, 'descriptors are served in each';
};

subtest 'an earlier callback can cancel or postpone a due Timer' => sub {
    my $loop = Linux::Event::Loop->new;
    my %victim;
    timer($loop, sub ($) { $victim{cancelled}->cancel; $victim{postponed}->reschedule(after => 1) });
    %victim = map { $_ => named($loop, $_) } qw(cancelled postponed spared);
    is after($loop, 0), 'spared',    'neither fires';
    is after($loop, 1), 'postponed', 'until its new time';
};

subtest 'repeats keep their phase' => sub {
    my $loop  = Linux::Event::Loop->new;
    my $start = now();
    my $tick  = sub ($timer) { push @log, sprintf '%d,%.3f', $timer->expirations, $timer->deadline - $start };
    my $timer = timer($loop, $tick, after => 1, every => 10);
    is $timer->expirations,                         0,          'no expirations before the first call';
    is after($loop, 1),                             '1,11.000', 'on time: the deadline is already the next';
    is after($loop, 19.5),                          '1,21.000', 'late by less than an interval';
    is after($loop, 35.5),                          '4,61.000', 'one call for several ticks';
    is after($loop, 0),                             '',         'and no more';
    is after($loop, 15),                            '2,81.000', 'late by exactly one interval';
    is $timer->expirations,                         2,          'readable afterwards';
    is $timer->reschedule(every => 1)->expirations, 0,          'until a reschedule';
};

subtest 'a slow callback causes no drift' => sub {
    my $loop  = Linux::Event::Loop->new;
    my $start = now();
    my $timer = timer($loop, sub ($) { push @log, 'tick'; $clock->advance(0.25) }, every => 1);
    is join(' ', map { after($loop, $_) } 1, (0.75) x 3), 'tick tick tick tick', 'each tick is on time';
    is_near $timer->deadline, $start + 5, 'and so is the next';
};

subtest 'a repeat that falls due in its own callback waits for a later turn' => sub {
    my $loop = Linux::Event::Loop->new;
    timer($loop, sub ($timer) { push @log, $timer->expirations; $clock->advance(3) }, every => 1);
    is after($loop, 1), '1', 'one call';
    is after($loop, 0), '3', 'then the missed ticks';
};

subtest 'a past at with every is late' => sub {
    my $loop  = Linux::Event::Loop->new;
    my $start = now() - 0.35;
    my $timer = timer($loop, sub ($timer) { push @log, $timer->expirations }, at => $start, every => 0.1);
    is after($loop, 0), '4', 'by the ticks since then';
    is_near $timer->deadline, $start + 0.4, 'in phase';
};

subtest 'a tiny interval costs one call however late' => sub {
    my $loop = Linux::Event::Loop->new;
    timer($loop, sub ($timer) { push @log, $timer->expirations }, every => 1e-9);
    is after($loop, 10), '10000000000', 'with the full count';
};

subtest 'a repeat whose next deadline is beyond the clock does not wrap' => sub {
    my $loop = Linux::Event::Loop->new;
    named($loop, 'a', after => 0, every => 18446744073);
    is join('|', map { after($loop, 1) } 1 .. 3), 'a||', 'it fires once';
};

subtest 'reschedule replaces the whole schedule' => sub {
    my $loop  = Linux::Event::Loop->new;
    my $timer = named($loop, 'a', every => 1);
    $timer->reschedule(after => 5);
    is join('|', map { after($loop, $_) } 1, 4, 10), '|a|',     'a repeat becomes a one-shot';
    is $timer->state,                                'expired', 'and expires';
    named($loop, 'b', after => 1)->reschedule(every => 2);
    is join('|', map { after($loop, $_) } 1, 1, 2), '|b|b', 'a one-shot becomes a repeat';
};

subtest 'reschedule in its own callback' => sub {
    for my $first (qw(after every)) {
        my $loop  = Linux::Event::Loop->new;
        my $calls = 0;
        my $timer = timer(
            $loop, sub ($timer) { push @log, $timer->data; $timer->reschedule(after => 5) if !$calls++ },
            $first => 1,
            data   => 'kept'
        );
        is join('|', map { after($loop, $_) } 1, 4, 1, 10), 'kept||kept|', "overrides $first";
        is $timer->state,                                   'expired',     'then it expires';
    }
};

subtest 'when the callback dies' => sub {
    my $loop   = Linux::Event::Loop->new;
    my $start  = now();
    my $repeat = timer($loop, sub ($) { die "repeat\n" }, every => 1, data => 1);
    my $once   = timer($loop, sub ($) { die "once\n" },   after => 1, data => 1);
    my $moved =
        timer($loop, sub ($timer) { $timer->reschedule(after => 9); die "moved\n" }, after => 1, data => 1);
    my $ended = timer($loop, sub ($timer) { $timer->cancel; die "ended\n" }, every => 1, data => 1);
    $clock->advance(1);
    is exception(sub { $loop->poll }), "$_\n", "$_ leaves its own drive" for qw(repeat once moved ended);
    is_deeply [map { [$_->state, $_->data] } $repeat, $once, $moved, $ended],
        [[active => 1], [expired => undef], [active => 1], [cancelled => undef]],
        'each has gone on as it would have';
    is_near $repeat->deadline, $start + 2, 'the repeat kept its schedule';
    is $repeat->reschedule(after => 1)->cancel->state, 'cancelled', 'and can be changed afterwards';
};

subtest 'random operations agree with a sorted list' => sub {
    srand 20;
    my $loop = Linux::Event::Loop->new;
    my ($time, $sequence, %model, @expected, @seen) = (0, 0);
    for my $step (1 .. 5000) {
        my ($choice, $name, $delay) = (rand, int rand 200, int rand 20);
        if ($choice < 0.05) {
            $time += 2;
            my @due = sort { $model{$a}{due} <=> $model{$b}{due} || $model{$a}{order} <=> $model{$b}{order} }
                grep { $model{$_}{due} <= $time } keys %model;
            delete @model{@due};
            push @expected, "@due";
            push @seen,     after($loop, 2);
        }
        elsif ($choice < 0.3 && $model{$name}) {
            delete($model{$name})->{timer}->cancel;
        }
        else {
            my $timer =
                  $model{$name}
                ? $model{$name}{timer}->reschedule(after => $delay)
                : named($loop, $name, after => $delay);
            $model{$name} = { timer => $timer, due => $time + $delay, order => $sequence++ };
        }
    }
    is_deeply \@seen, \@expected, 'every turn';
    is $loop->stats->{active_timers}, keys %model, 'and what is left';
};

done_testing;

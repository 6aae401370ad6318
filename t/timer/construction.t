#!/usr/bin/env perl
use v5.36;
use lib 't/lib';

use Linux::Event::Test::Clock;
use Linux::Event::Timer;
use Local::Loop qw(is_near);
use Local::Test qw(refused);
use Test::More;

my $TIMER = 'Linux::Event::Kernel::Timer';
my @calls;

package Heartbeat {
    use parent -norequire, 'Linux::Event::Timer';
    sub on_timer (@arguments) { push @calls, "method @arguments" }
}

package QuietHeartbeat {
    use parent -norequire, 'Heartbeat';
    sub new ($class, %options) { $class->SUPER::new(after => 0, data => 'default', %options) }
}

subtest 'the callback is a method or a coderef' => sub {
    my $loop   = Linux::Event::Loop->new;
    my @timers = (
        Heartbeat->new(
            loop     => $loop,
            after    => 0,
            on_timer => sub (@arguments) { push @calls, "code @arguments" }
        ),
        Heartbeat->new(loop => $loop, after => 0),
        $loop->add(QuietHeartbeat->new),
    );
    is_deeply [map { ref } @timers], [qw(Heartbeat Heartbeat QuietHeartbeat)], 'blessed into the class';
    is $timers[2]->data, 'default', 'new can be overridden';
    is_deeply \@calls, [], 'nothing runs in new or add';
    $loop->poll;
    is_deeply \@calls, ["code $timers[0]", "method $timers[1]", "method $timers[2]"],
        'the coderef wins for its object only, methods are inherited, and each gets the Timer';
};

subtest 'Linux::Event::Timer is the same class' => sub {
    my $loop  = Linux::Event::Loop->new;
    my $timer = Linux::Event::Timer->new(loop => $loop, after => 0, on_timer => sub { });
    is ref $timer, 'Linux::Event::Timer', 'blessed as asked';
    isa_ok $timer, $TIMER;
    is $loop->census->{timer}, 1, 'of type timer';
    my $clock = Linux::Event::Test::Clock->new;
    is +Linux::Event::Timer->now, $TIMER->now, 'on the same clock';
};

subtest 'the Loop has no timer factory' => sub {
    ok !Linux::Event::Loop->can($_), "no $_" for qw(timer after at every);
};

subtest 'a detached Timer' => sub {
    for my $loop ([], [loop => undef]) {
        my $timer = Heartbeat->new(every => 2, @$loop);
        is_deeply [map { $timer->$_ } qw(state loop data deadline interval expirations)],
            ['unattached', undef, undef, undef, 2, 0], 'accessors';
        ok !$timer->is_active && !$timer->is_terminal, 'neither active nor terminal';
    }
    is +Heartbeat->new(at => 12.5)->deadline, 12.5, 'at is its deadline';
};

subtest 'schedules' => sub {
    my $clock = Linux::Event::Test::Clock->new;
    my $loop  = Linux::Event::Loop->new;
    for my $case (
        [{ after => 1.5 },   1.5,  0],
        [{ after => '1.5' }, 1.5,  0],
        [{ after => '2e3' }, 2000, 0],
        [{ after => 0 },     0,    0],
        [{ every => 0.25 },  0.25, 0.25],
        [{ every => 1e-9 },  1e-9, 1e-9],
        [{ after => 3, every => 2 },      3,     2],
        [{ after => 0, every => 2 },      0,     2],
        [{ at => 1e9 + 0.5 },             undef, 0],
        [{ at => 1e9 + 0.5, every => 2 }, undef, 2],
        )
    {
        my ($schedule, $delay, $interval) = @$case;
        my $name  = join ' ', map { "$_ $schedule->{$_}" } sort keys %$schedule;
        my $timer = Heartbeat->new(%$schedule);
        $clock->advance(100);
        my $moved = Heartbeat->new(loop => $loop, every => 77);
        is $moved->reschedule(%$schedule), $moved, "$name: reschedule returns the Timer";
        for my $scheduled ($loop->add($timer), $moved) {
            is_near $scheduled->deadline, $schedule->{at} // $TIMER->now + $delay,
                'deadline, from attachment';
            cmp_ok $scheduled->interval, '==', $interval, 'interval';
        }
    }
};

subtest 'bad schedules are refused, and change nothing' => sub {
    my $loop     = Linux::Event::Loop->new;
    my $timer    = Heartbeat->new(loop => $loop, after => 60, every => 5);
    my $deadline = $timer->deadline;
    my @bad = (undef, [], \1, '', 'soon', '1s', -1, -1e-12, 'Inf', 9**9**9, -9**9**9, 'NaN', -sin(9**9**9));
    for my $case (
        ['one of after, at, or every is required'],
        ['mutually exclusive', after => 1,     at => 1],
        ['mutually exclusive', after => undef, at => 1],
        (map { ['after must be a non-negative number', after => $_] } @bad),
        (map { ['at must be a non-negative number',    at    => $_] } @bad),
        (map { ['every must be a positive number',     every => $_] } @bad, 0, '0.0'),
        ['every must be a positive number', after => 1, every => undef],
        (map { ['resolution', every => $_] } 1e-12, 0.9e-9),
        (map { (['too large', $_ => 18446744074], ['too large', $_ => 1e300]) } qw(after at every)),
        (map { ['overflow', $_ => 18446744073] } qw(after every)),
        ['unknown options: apple, pear', after => 1, pear => 1, apple => 1],
        )
    {
        my ($phrase, @schedule) = @$case;
        my $name = join ' ', map { $_ // 'undef' } @schedule;
        refused sub { Heartbeat->new(loop => $loop, @schedule) }, $phrase, "new($name)";
        refused sub { $timer->reschedule(@schedule) },            $phrase, "reschedule($name)";
    }
    refused sub { $timer->reschedule(after => 1, $_ => undef) }, "unknown options: $_"
        for qw(data loop on_timer);
    refused sub { Heartbeat->new(after => 1, 'data') }, qr/\Anew\(\): /,        'an odd list';
    refused sub { $timer->reschedule('after') },        qr/\Areschedule\(\): /, 'an odd list';
    is_deeply [$timer->deadline, $timer->interval, $loop->count], [$deadline, 5, 1], 'the schedule stands';

    my $distant = Heartbeat->new(after => 18446744073);
    refused sub { $loop->add($distant) }, 'overflow', 'overflow is found at attachment';
    is $distant->state, 'unattached', 'which does not happen';
};

subtest 'other refusals' => sub {
    refused sub { $_->new(after => 1) }, 'must define on_timer' for $TIMER, 'Linux::Event::Timer';
    refused sub { Heartbeat->new(after => 1, on_timer => $_) }, 'on_timer must be a coderef'
        for undef, 'name', [];
    refused sub { Heartbeat->new(after => 1)->new(after => 1) }, 'class method';
    refused sub { Heartbeat->new(after => 1, loop => $_) }, 'loop must be an object'
        for 'Linux::Event::Loop', 0, {}, bless({}, 'Other'), Heartbeat->new(after => 1);
    my $line = __LINE__ + 1;
    refused sub { Heartbeat->new }, qr/ at \Q${\__FILE__}\E line $line\.$/, "they name the caller's line";
};

subtest 'options are copied' => sub {
    my $loop = Linux::Event::Loop->new;
    my ($data, $delay) = ('first', '60');
    my $timer = $TIMER->new(loop => $loop, after => $delay, data => $data, on_timer => sub { });
    $data = 'second';
    is $timer->data, 'first', 'data is a value, not an alias';
    $_ = 'third' for $timer->data;
    is $timer->data, 'first', 'on the way out too';
};

done_testing;

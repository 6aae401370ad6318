#!/usr/bin/env perl
use v5.36;
use lib 't/lib';

use Linux::Event::Test::Clock;
use Local::Loop qw(ready_pair timer);
use Local::Test qw(refused unix_pair);
use Test::More;

my @TIMES    = qw(epoll_wait_ns dispatch_ns epoll_ctl_add_ns epoll_ctl_mod_ns epoll_ctl_del_ns);
my @GAUGES   = qw(active_timers event_capacity profile_enabled io_uring);
my @COUNTERS = (
    @TIMES, qw(
        run_calls run_for_calls run_once_calls poll_calls
        epoll_wait_calls epoll_wait_empty_calls epoll_wait_full_batches epoll_wait_max_batch
        ready_events_returned dispatch_events ready_read_events ready_write_events ready_error_events
        ready_epollerr_events ready_hup_events ready_rdhup_events
        callback_calls read_callback_calls write_callback_calls error_callback_calls
        epoll_ctl_add_calls epoll_ctl_mod_calls epoll_ctl_del_calls
        timer_schedule_calls timer_reschedule_calls timer_cancel_calls timer_callback_calls
        timer_expired_calls timer_coalesced_expirations timerfd_create_calls timerfd_settime_calls
        io_uring_enter_calls io_uring_sends io_uring_receives
    )
);

sub stats_are ($loop, $name, %expected) {
    local $Test::Builder::Level = $Test::Builder::Level + 1;
    return is_deeply { $loop->stats->%{ keys %expected } }, \%expected, $name;
}

sub exercise ($loop) {
    my ($near, $far) = ready_pair();
    my $watch = $loop->watch(fh => $near, read => sub { }, write => sub { }, error => sub { });
    $loop->poll;
    $watch->disable_write;
    $loop->poll;
    $watch->cancel;
    $loop->run_once(1);
}

subtest 'a new Loop' => sub {
    my $loop = Linux::Event::Loop->new;
    stats_are $loop, 'counters are zero', map { $_ => 0 } @COUNTERS, 'timer_heap_max_size';
    is_deeply [$loop->stats->@{@GAUGES}],                    [0, 8192, 0, 0], 'gauges have their defaults';
    is_deeply [grep { !/\A\d+\z/ } values $loop->stats->%*], [],              'all are integers';
    $loop->stats->{run_calls} = 9;
    is $loop->stats->{run_calls}, 0, 'the hash is a copy';
};

subtest 'each driver counts its own calls' => sub {
    my $loop = Linux::Event::Loop->new;
    $loop->defer(sub { $loop->stop });
    $loop->run;
    $loop->run_for(0.001) for 1 .. 2;
    $loop->run_once(0)    for 1 .. 3;
    $loop->poll           for 1 .. 4;
    stats_are $loop, 'and no others',
        run_calls      => 1,
        run_for_calls  => 2,
        run_once_calls => 3,
        poll_calls     => 4;
};

subtest 'waits' => sub {
    my $loop  = Linux::Event::Loop->new;
    my @pairs = map { [ready_pair()] } 1 .. 3;
    $loop->poll;
    $loop->watch(fh => $_->[0], read => sub { }) for @pairs;
    $loop->poll;
    $loop->set_event_capacity(2);
    $loop->watch(fh => $_->[0], read => sub ($) { $loop->stop }) for @pairs;
    $loop->poll;
    stats_are $loop, 'an empty one, a whole one, and a full one that was stopped',
        epoll_wait_calls        => 3,
        epoll_wait_empty_calls  => 1,
        epoll_wait_full_batches => 1,
        epoll_wait_max_batch    => 3,
        ready_events_returned   => 5,
        dispatch_events         => 4;
};

subtest 'events by flag, and callbacks' => sub {
    my @flags = map { "ready_${_}_events" } qw(read write error epollerr hup rdhup);
    my @calls = map { "${_}callback_calls" } '', qw(read_ write_ error_);
    my $pipe  = sub ($kept) { pipe my $reader, my $writer or die "pipe: $!"; $kept ? $writer : $reader };
    for my $case (
        ['input', '1 1 0 0 0 0', '2 1 1 0', ready_pair()],
        [
            'half-close', '1 1 1 0 0 1', '3 1 1 1',
            do { my @pair = unix_pair(); shutdown $pair[1], 1; @pair }
        ],
        ['writer closed', '0 0 1 0 1 0', '1 0 0 1', $pipe->(0)],
        ['reader closed', '0 1 1 1 0 0', '2 0 1 1', $pipe->(1)],
        )
    {
        my ($name, $flags, $calls, $fh) = @$case;
        my $loop = Linux::Event::Loop->new;
        $loop->watch(
            fh => $fh,
            map {
                $_ => sub { }
            } qw(read write error)
        );
        $loop->poll;
        is "@{ $loop->stats }{@flags}", $flags, "$name: flags";
        is "@{ $loop->stats }{@calls}", $calls, 'callbacks';
    }
};

subtest 'interest changes' => sub {
    my $loop = Linux::Event::Loop->new;
    exercise($loop);
    stats_are $loop, 'one of each', map { ("epoll_ctl_${_}_calls" => 1) } qw(add mod del);
};

subtest 'timers' => sub {
    my $clock  = Linux::Event::Test::Clock->new;
    my $loop   = Linux::Event::Loop->new;
    my @timers = map {
        timer($loop, sub { }, @$_)
    } [after => 1], [every => 1], [after => 9], [after => 9];
    $timers[2]->reschedule(after => 8) for 1 .. 2;
    $timers[3]->cancel for 1 .. 2;
    $clock->advance(3);
    $loop->poll;
    $timers[0]->cancel;
    stats_are $loop, 'each operation',
        timer_schedule_calls        => 4,
        timer_reschedule_calls      => 2,
        timer_cancel_calls          => 1,
        timer_callback_calls        => 2,
        callback_calls              => 2,
        timer_expired_calls         => 1,
        timer_coalesced_expirations => 2,
        timer_heap_max_size         => 4,
        active_timers               => 2;
};

subtest 'profile' => sub {
    my $loop = Linux::Event::Loop->new;
    exercise($loop);
    stats_are $loop, 'no timing by default', map { $_ => 0 } @TIMES;
    is $loop->profile(1), $loop, 'returns the Loop';
    stats_are $loop, 'resets nothing', profile_enabled => 1, poll_calls => 2;
    exercise($loop);
    my %times = $loop->stats->%{@TIMES};
    cmp_ok $times{$_}, '>', 0, "$_ grows" for @TIMES;
    exercise($loop->profile(0));
    stats_are $loop, 'only while it is on', %times, profile_enabled => 0;
};

subtest 'reset_stats' => sub {
    my $loop = Linux::Event::Loop->new->profile(1);
    $loop->set_event_capacity(64);
    timer($loop, sub { }, after => $_) for 0, 0, 60;
    exercise($loop);
    is_deeply [$loop->reset_stats], [], 'returns nothing';
    stats_are $loop, 'zeroes counters', (map { $_ => 0 } @COUNTERS), timer_heap_max_size => 1;
    is_deeply [$loop->stats->@{@GAUGES}], [1, 64, 1, 0], 'keeps gauges';
};

subtest 'event_capacity' => sub {
    my $loop = Linux::Event::Loop->new;
    is $loop->event_capacity, 8192, 'default';
    for my $capacity (1048576, 1, 2) {
        is_deeply [$loop->set_event_capacity($capacity), $loop->event_capacity], [$capacity],
            "set to $capacity";
    }
    refused sub { $loop->set_event_capacity(0) },       '>= 1';
    refused sub { $loop->set_event_capacity(1048577) }, 'too large';
    $loop->defer(sub {
        refused sub { $loop->set_event_capacity(9) }, 'running or dispatching';
    });
    $loop->poll;
    is $loop->event_capacity, 2, 'refusals change nothing';

    my @pairs = map { [ready_pair()] } 1 .. 5;
    my %called;
    $loop->watch(fh => $_->[0], read => sub ($watch) { $called{ $watch->fd }++ }) for @pairs;
    is_deeply [map { $loop->poll } 1 .. 3], [2, 2, 2], 'it caps a turn';
    is keys %called, 5, 'and every source gets its share';
};

ok !Linux::Event::Loop->can($_), "$_ is gone"
    for qw(callback_scope_limit set_callback_scope_limit enable_watcher_reclaim);

done_testing;

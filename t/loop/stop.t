#!/usr/bin/env perl
use v5.36;
use lib 't/lib';

use Local::Loop qw(ready_pair timer);
use Test::More;

subtest 'stop when idle is forgotten' => sub {
    for my $drive (['run'], [run_for => 3600], ['run_once'], ['poll'], ['run_until_idle']) {
        my ($driver, @arguments) = @$drive;
        my $loop  = Linux::Event::Loop->new;
        my $calls = 0;
        for (1 .. 2) {
            timer($loop, sub ($) { $calls++ });
            timer($loop, sub ($) { $calls++; $loop->stop });
            is_deeply [$loop->stop], [], 'stop returns nothing';
            $loop->$driver(@arguments);
        }
        is $calls, 4, "$driver starts un-stopped each time";
    }
};

subtest 'the current descriptor event finishes' => sub {
    my $loop = Linux::Event::Loop->new;
    my ($near, $far) = ready_pair();
    shutdown $far, 1;
    my @log;
    $loop->watch(
        fh    => $near,
        error => sub ($) { $loop->stop; push @log, 'error' },
        read  => sub ($) { push @log,              'read' },
        write => sub ($) { push @log,              'write' },
    );
    $loop->run;
    is "@log", 'error read write', 'all its callbacks run';
};

subtest 'the current deferred batch finishes' => sub {
    my $loop = Linux::Event::Loop->new;
    my @log;
    $loop->defer(sub {
        $loop->stop;
        $loop->defer(sub { push @log, 'next batch' });
    });
    $loop->defer(sub { push @log, 'same batch' });
    $loop->run;
    is "@log", 'same batch', 'but no later one starts';
    $loop->poll;
    is $log[1], 'next batch', 'until the next drive';
};

subtest 'other descriptors wait for the next drive' => sub {
    for my $mode ([], [edge_triggered => 1], [oneshot => 1]) {
        for my $driver (qw(run run_once poll)) {
            my $loop  = Linux::Event::Loop->new;
            my @pairs = map { [ready_pair()] } 1 .. 3;
            my @called;
            my $read =
                sub ($watch) { sysread $watch->fh, my $byte, 1; push @called, $watch->fd; $loop->stop };
            $loop->watch(fh => $_->[0], read => $read, @$mode) for @pairs;
            my @totals = map { $loop->$driver; scalar @called } 1 .. 3;
            $loop->poll;
            is "@totals", '1 2 3', "$driver (@$mode): one for each drive";
            is_deeply [sort @called], [sort map { fileno $_->[0] } @pairs], 'none lost, none twice';
        }
    }
};

subtest 'other timers wait for the next drive' => sub {
    for my $driver (qw(run run_once poll)) {
        my $loop = Linux::Event::Loop->new;
        my @log;
        timer($loop, sub ($timer) { push @log, $timer->data; $loop->stop }, at => 0, data => $_) for 1 .. 3;
        for (1 .. 3) { $loop->$driver; push @log, '|' }
        is "@log", '1 | 2 | 3 |', $driver;
    }
};

subtest 'an event kept over a stop can still be cancelled' => sub {
    my $loop    = Linux::Event::Loop->new;
    my @pairs   = map { [ready_pair()] } 1 .. 2;
    my $calls   = 0;
    my @watches = map {
        $loop->watch(fh => $_->[0], read => sub ($) { $calls++; $loop->stop })
    } @pairs;
    $loop->run;
    $_->cancel for @watches;
    is $loop->poll, 0, 'nothing is ready';
    is $calls,      1, 'nothing was called';
};

subtest 'a source that always stops does not starve the others' => sub {
    my $loop  = Linux::Event::Loop->new;
    my @pairs = map { [ready_pair()] } 1 .. 2;
    my %called;
    $loop->watch(fh => $_->[0], read => sub ($watch) { $called{ $watch->fd }++; $loop->stop }) for @pairs;
    timer($loop, sub ($) { $called{timer}++; $loop->stop });
    $loop->defer(sub { $called{defer}++; $loop->stop });
    $loop->run for 1 .. 12;
    is keys %called, 4, 'each has had its call';
};

done_testing;

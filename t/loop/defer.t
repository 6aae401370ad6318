#!/usr/bin/env perl
use v5.36;
use lib 't/lib';

use Local::Loop qw(holding ready_pair timer);
use Local::Test qw(exception refused);
use Test::More;

subtest 'never inline, in order, without arguments' => sub {
    my $loop = Linux::Event::Loop->new;
    my @log;
    for my $number (1 .. 5) {
        $loop->defer(sub (@arguments) {
            push @log, $number, @arguments;
        });
    }
    is "@log",          '',          'not inside defer';
    is $loop->run_once, 1,           'the wait returns at once';
    is "@log",          '1 2 3 4 5', 'first in, first out';
    is $loop->poll,     0,           'each once';
};

subtest 'only code is accepted' => sub {
    my $loop = Linux::Event::Loop->new;
    refused sub { $loop->defer($_) }, 'callback must be a coderef' for undef, 'main::ok', {}, \'text';
    is $loop->alive, 0, 'nothing was queued';
};

subtest 'a batch is what was queued when it began' => sub {
    my $loop = Linux::Event::Loop->new;
    my @log;
    $loop->defer(sub {
        push @log, 'a';
        $loop->defer(sub { push @log, 'c' });
    });
    $loop->defer(sub { push @log, 'b' });
    for (1 .. 2) { $loop->run_once; push @log, '|' }
    is "@log", 'a b | c |', 'later work waits for a later turn';
};

subtest 'a batch has at most 1024 entries' => sub {
    my $loop  = Linux::Event::Loop->new;
    my $calls = 0;
    $loop->defer(sub { $calls++ }) for 1 .. 2500;
    is_deeply [map { $loop->run_once; $calls } 1 .. 3], [1024, 2048, 2500], 'one batch a turn';
};

subtest 'an endless chain starves nothing' => sub {
    my $loop = Linux::Event::Loop->new;
    my ($near,  $far)   = ready_pair();
    my ($links, $reads) = (0, 0);
    $loop->defer(sub { $links++; $loop->defer(__SUB__) });
    $loop->watch(fh => $near, read => sub ($) { $reads++ });
    $loop->run_once for 1 .. 10;
    is "$links $reads", '10 10', 'I/O runs in every turn';
    my $timer = timer($loop, sub ($) { $loop->stop }, after => 0.005);
    $loop->run;
    is $timer->state, 'expired', 'and timers fire';
};

subtest 'work from another callback runs in the following turn' => sub {
    my ($near, $far) = ready_pair();
    my %from = (
        timer => sub ($loop, $code) { timer($loop, $code) },
        watch => sub ($loop, $code) { $loop->watch(fh => $near, oneshot => 1, read => $code) },
    );
    for my $name (sort keys %from) {
        my $loop  = Linux::Event::Loop->new;
        my $calls = 0;
        $from{$name}->(
            $loop,
            sub ($) {
                $loop->defer(sub { $calls++ });
            }
        );
        is_deeply [map { $loop->run_once(1000); $calls } 1 .. 2], [0, 1], $name;
    }
};

subtest 'one that dies is spent and ends the batch' => sub {
    my $loop    = Linux::Event::Loop->new;
    my $calls   = 0;
    my @handles = map { $loop->defer($_) } sub { die "broken\n" }, sub { $calls++ };
    is exception(sub { $loop->poll }), "broken\n", 'it leaves the driver';
    is_deeply [map { !!$_->is_active } @handles], [!!0, !!1], 'the next is pending';
    $loop->poll;
    is $calls, 1, 'for the next drive';
};

subtest 'cancel' => sub {
    my $loop = Linux::Event::Loop->new;
    my ($freed, $calls) = (0, 0);
    my $handle = $loop->defer(holding(\$freed, sub { $calls++ }));
    ok $handle->is_active, 'active while queued';
    is $handle->cancel, $handle, 'returns the handle' for 1 .. 2;
    is $freed,          1,       'frees the callback at once';
    ok !$handle->is_active, 'no longer active';
    is $loop->poll, 0, 'and is not work';

    my $later;
    $loop->defer(sub { $later->cancel; $handle->cancel });
    $later = $loop->defer(sub { $calls++ });
    my $last = $loop->defer(sub { $calls += 10 });
    $loop->poll;
    is $calls, 10, 'reaches a later entry of the running batch, and no other';
};

subtest 'a started call is not active' => sub {
    my $loop  = Linux::Event::Loop->new;
    my $freed = 0;
    my ($handle, @inside);
    $handle =
        $loop->defer(holding(\$freed, sub { @inside = (!!$handle->is_active, $handle->cancel, $freed) }));
    $loop->poll;
    is_deeply \@inside, [!!0, $handle, 0], 'in its own callback, where cancel is harmless';
    is $freed, 1, 'the callback is freed afterwards, though the handle lives';
};

done_testing;

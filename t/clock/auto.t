#!/usr/bin/env perl
use v5.36;
use lib 't/lib';

use Linux::Event::Test::Clock;
use Local::Loop    qw(is_near ready_pair real_time timer);
use Local::Sources qw(stream);
use Local::Test    qw(tcp_pair);
use Test::More;

my $clock = Linux::Event::Test::Clock->new(auto => 1);

sub now () { Linux::Event::Kernel::Timer->now }

subtest 'the clock jumps from deadline to deadline' => sub {
    my $loop  = Linux::Event::Loop->new;
    my $start = now();
    my @log;
    my $note = sub ($timer) { push @log, sprintf '%.0fx%d', now() - $start, $timer->expirations };
    timer($loop, $note, every => 3600);
    timer($loop, $note, after => 5000);
    timer($loop, $note, after => 100)->cancel;
    timer($loop, $note, after => 200)->reschedule(after => 9000);
    $loop->run_for(12_000);
    is "@log", '3600x1 5000x1 7200x1 9000x1 10800x1', 'missing no tick';
    is_near now(), $start + 12_000, 'and run_for ends at its own deadline';
};

subtest 'every driver that would sleep jumps' => sub {
    for my $drive (
        ['run'], ['run_until_idle'], ['run_once'],
        [run_once => 30_000],
        [turn     => undef],
        [turn     => 30]
        )
    {
        my ($driver, @arguments) = @$drive;
        my $loop  = Linux::Event::Loop->new;
        my $start = now();
        my $timer = timer($loop, sub ($) { $loop->stop }, after => 86_400);
        $loop->$driver(@arguments);
        is $timer->state, 'expired', $driver;
        is_near now(), $start + 86_400, 'to the deadline';
    }
};

subtest 'no jump without a sleep or a deadline' => sub {
    my $loop  = Linux::Event::Loop->new;
    my $start = now();
    my $real  = real_time();
    $loop->run_once(20);
    cmp_ok real_time() - $real, '>=', 0.02, 'with no deadline the wait is real';
    timer($loop, sub { }, after => 60);
    $loop->poll;
    $loop->run_once(0);
    $loop->turn(0);
    is now(), $start, 'poll and zero timeouts leave the clock';
};

subtest 'ready work comes first' => sub {
    my $loop  = Linux::Event::Loop->new;
    my $start = now();
    my ($near, $far) = ready_pair();
    my @times;
    timer($loop, sub { }, after => 60);
    $loop->watch(fh => $near, read => sub ($watch) { push @times, now(); $watch->cancel if @times > 5 });
    $loop->defer(sub { push @times, now(); $loop->defer(__SUB__) if @times < 10 });
    $loop->run_until_idle;
    is_deeply \@times, [($start) x 10], 'the clock waits for it';
    is_near now(), $start + 60, 'and jumps afterwards';
};

subtest 'advance works too' => sub {
    my $start = now();
    $clock->advance(5);
    is_near now(), $start + 5, 'by hand';
};

subtest 'a one-hour idle timeout on a real socket' => sub {
    my $loop  = Linux::Event::Loop->new;
    my $start = now();
    my ($near, $far) = tcp_pair();
    my $stream = stream($loop, $near, idle_timeout => 3600);
    timer($loop, sub ($) { $stream->write('ping') }, after => 1000);
    $loop->run_until_idle;
    is $stream->last_error->operation, 'idle', 'expires';
    is_near now(), $start + 4600, 'an hour after the last activity';
};

done_testing;

#!/usr/bin/env perl
use v5.36;
use lib 't/lib';

use Local::Loop qw(timer);
use Local::Test qw(loop_sleeps refused);
use Test::More;
use Time::HiRes ();

sub now () { Linux::Event::Kernel::Timer->now }

subtest 'no Timer fires early after a callback has blocked' => sub {
    for my $how (qw(new reschedule)) {
        my $loop = Linux::Event::Loop->new;
        my ($links, $early, $earliest) = (0, 0, 0);
        my $link = sub ($timer) {
            $early++                if now() < $earliest || now() < $timer->deadline;
            Time::HiRes::sleep(0.1) if !$links;
            return                  if $links++ == 200;
            $earliest = now() + 0.0015 - 1e-8;
            $how eq 'new' ? timer($loop, __SUB__, after => 0.0015) : $timer->reschedule(after => 0.0015);
        };
        timer($loop, $link);
        $loop->run_until_idle;
        is "$links $early", '201 0', "a chain made with $how";
    }
};

subtest 'extreme values' => sub {
    my $loop = Linux::Event::Loop->new;
    refused sub {
        timer($loop, sub { }, after => $_);
    }, 'non-negative', "after $_" for 'NaN', 'Inf', -1;
    refused sub {
        timer($loop, sub { }, after => 1e300);
    }, 'too large';
    refused sub {
        timer($loop, sub { }, every => 1e-12);
    }, 'resolution';
    for my $schedule ([after => 1e10], [every => 1e10], [at => 18446744073]) {
        my $timer = timer($loop, sub { }, @$schedule);
        cmp_ok $timer->deadline, '>=', 1e10, "@$schedule is accepted";
        is $loop->run_once(2), 0, 'and does not wrap round to now';
    }
    loop_sleeps $loop;
};

subtest 'an old Timer cannot reach the next user of its storage' => sub {
    my $loop = Linux::Event::Loop->new;
    my @old  = map {
        timer($loop, sub { })->cancel
    } 1 .. 10;
    my @new = map {
        timer($loop, sub { }, data => 'new')
    } 1 .. 10;
    is_deeply [map { ($_->cancel->state, $_->data) } @old], [('cancelled', undef) x 10], 'it stays terminal';
    is $loop->count, 10, 'and they stay active';
};

done_testing;

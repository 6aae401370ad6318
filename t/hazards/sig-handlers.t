#!/usr/bin/env perl
use v5.36;
use lib 't/lib';

use Local::Loop qw(child_prints once_asleep real_time timer);
use Local::Test qw(exception);
use Test::More;
use Time::HiRes ();

my @ENDLESS  = (['run'], [run_for => 3600], ['run_until_idle']);
my @ONE_TURN = (['run_once'], [run_once => 3_600_000], [turn => undef], [turn => 3600]);

# Drives an idle Loop, which gets one signal while it waits.
sub interrupted ($drive, $handler) {
    my ($driver, @arguments) = @$drive;
    my $loop = Linux::Event::Loop->new;
    timer($loop, sub { }, after => 3600);
    local $SIG{USR1} = sub ($) { $handler->($loop) };
    my $sender = once_asleep(sub ($pid) {
        kill USR1 => $pid;
    });
    return $loop->$driver(@arguments);
}

subtest 'what a handler does takes effect at once' => sub {
    my %action = (
        stop  => sub ($loop) { print 'stop'; $loop->stop },
        defer => sub ($loop) {
            $loop->defer(sub { print 'defer'; $loop->stop });
        },
        timer => sub ($loop) {
            timer($loop, sub ($) { print 'timer'; $loop->stop }, after => 0.002);
        },
    );
    for my $drive (@ENDLESS) {
        child_prints sub { interrupted($drive, $action{$_}) }, $_, "$_ under $drive->[0]"
            for sort keys %action;
    }
    child_prints sub {
        interrupted(['run_until_idle'], sub ($loop) { $_->cancel for $loop->objects->@* });
        print 'idle';
    }, 'idle', 'cancelling the last Timer under run_until_idle';
};

subtest 'an alarm stops an idle run' => sub {
    child_prints sub {
        my $loop = Linux::Event::Loop->new;
        local $SIG{ALRM} = sub ($) { $loop->stop };
        $loop->defer(sub { Time::HiRes::alarm(0.1) });
        timer($loop, sub ($) { print 'too late, '; $loop->stop }, after => 30);
        $loop->run;
        print 'stopped';
    }, 'stopped', 'without waiting for a callback';
};

subtest 'a single turn returns 0' => sub {
    for my $drive (@ONE_TURN) {
        child_prints sub {
            print interrupted($drive, sub ($) { print 'handler ' });
        }, 'handler 0', $drive->[0];
    }
};

subtest 'a handler runs as a callback would' => sub {
    for my $drive (@ENDLESS, @ONE_TURN) {
        child_prints sub {
            my $seen;
            my $handler = sub ($loop) {
                $seen = $loop;
                print $loop->running, exception(sub { $loop->poll }) =~ /( already running)/;
                die " died\n";
            };
            print exception(sub { interrupted($drive, $handler) });
            print $seen->running, $seen->poll;
        }, "1 already running died\n00", $drive->[0];
    }
};

subtest 'a signal that arrives in a callback is handled before the wait' => sub {
    child_prints sub {
        my $loop = Linux::Event::Loop->new;
        local $SIG{USR1} = sub ($) { print 'handler'; $loop->stop };
        $loop->defer(sub { kill USR1 => $$ });
        $loop->run;
    }, 'handler', 'though it interrupts nothing';
};

subtest 'a storm of signals' => sub {
    my $storm = sub ($pid) { Time::HiRes::sleep(0.002) while kill USR1 => $pid };
    child_prints sub {
        my $loop    = Linux::Event::Loop->new;
        my $handled = 0;
        local $SIG{USR1} = sub ($) { $loop->stop if ++$handled >= 200 };
        my $sender = once_asleep($storm);
        $loop->run;
        print 'handled';
    }, 'handled', 'never leaves too many pending';
    child_prints sub {
        my $loop = Linux::Event::Loop->new;
        local $SIG{USR1} = sub ($) { };
        my $sender = once_asleep($storm);
        my $start  = real_time();
        $loop->run_for(0.1);
        print real_time() - $start >= 0.1 ? 'whole' : 'cut short';
    }, 'whole', 'and run_for keeps its deadline';
};

done_testing;

#!/usr/bin/env perl
use v5.36;
use lib 't/lib';

use List::Util  qw(shuffle);
use Local::Loop qw(child_prints timerfd_count);
use Linux::Event::Test::Clock;
use Test::More;

# Each case runs in a child with a time limit, which a quadratic cost would miss by hours.
my $COUNT = 1_000_000;
my ($fired, $misordered, $latest, $freed) = (0, 0, 0, 0);

package CountedTimer {
    use parent -norequire, 'Linux::Event::Kernel::Timer';

    sub on_timer ($self) {
        $fired++;
        $misordered++ if $self->deadline < $latest;
        $latest = $self->deadline;
    }
    sub DESTROY ($) { $freed++ }
}

sub with_timers ($name, $expected, $code) {
    child_prints sub {
        srand 1;
        my $clock  = Linux::Event::Test::Clock->new;
        my $loop   = Linux::Event::Loop->new;
        my @timers = map { CountedTimer->new(loop => $loop, after => 1 + rand 3600) } 1 .. $COUNT;
        $loop->poll;
        $loop->resources;
        print $loop->count, ' on ', timerfd_count(), ' timerfd; ';
        $code->(\$loop, \@timers, $clock);
        @timers = ();
        print "$fired fired, $misordered out of order, $freed freed";
    }, "$COUNT on 1 timerfd; $expected fired, 0 out of order, $COUNT freed", $name;
}

with_timers 'all fire', $COUNT, sub ($loop, $timers, $clock) {
    @$timers = ();
    $clock->advance(3601);
    $$loop->run_until_idle;
};

with_timers 'all move in random order, then fire', $COUNT, sub ($loop, $timers, $clock) {
    $_->reschedule(after => rand 3600) for shuffle @$timers;
    $clock->advance(3601);
    $$loop->run_until_idle;
};

with_timers 'all are cancelled in random order', 0, sub ($loop, $timers, $clock) {
    $_->cancel for shuffle @$timers;
    $clock->advance(3601);
    $$loop->poll;
};

with_timers 'all go with their Loop', 0, sub ($loop, $timers, $) {
    @$timers = ();
    undef $$loop;
};

with_timers 'all outlive their Loop', 0, sub ($loop, $timers, $) {
    undef $$loop;
    die "a Timer is not cancelled\n" if grep { $_->state ne 'cancelled' } @$timers;
};

done_testing;

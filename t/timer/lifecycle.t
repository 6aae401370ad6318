#!/usr/bin/env perl
use v5.36;
use lib 't/lib';

use Linux::Event::Test::Clock;
use Local::Loop    qw(guard holding timer);
use Local::Sources qw(listener stream);
use Local::Test    qw(refused unix_pair);
use Scalar::Util   qw(weaken);
use Test::More;

my $clock = Linux::Event::Test::Clock->new;

# Each way for an attached Timer that is due now to end, and the state that it leaves.
my %END = (
    cancel     => [cancelled => sub ($loop, $timer) { $$timer->cancel }],
    expiry     => [expired   => sub ($loop, $timer) { $$loop->poll }],
    'Loop end' => [cancelled => sub ($loop, $timer) { undef $$loop }],
);

subtest 'an active Timer' => sub {
    my $loop  = Linux::Event::Loop->new;
    my $timer = timer($loop, sub { }, data => 'first');
    is_deeply [$timer->state, !!$timer->is_active, !!$timer->is_terminal], ['active', !!1, !!0], 'state';
    is $timer->loop, $loop, 'loop';
    is_deeply [$timer->data, $timer->data('second'), $timer->data, $timer->data(undef), $timer->data],
        ['first', 'second', 'second', undef, undef], 'data is read, replaced and cleared';
    my $freed = 0;
    $timer->data(guard(sub { $freed++ }));
    $timer->data('third');
    is $freed, 1, 'the old value is released';
    refused sub { $_->add($timer) }, 'Timer is not unattached' for $loop, Linux::Event::Loop->new;
};

subtest 'a terminal Timer' => sub {
    for my $how (sort keys %END) {
        my ($state, $end) = $END{$how}->@*;
        my $loop  = Linux::Event::Loop->new;
        my $freed = 0;
        my $timer = timer($loop, holding(\$freed), data => guard(sub { $freed++ }));
        $end->(\$loop, \$timer);
        is $freed, 2, "$how releases data and the callback";
        is_deeply [map { $timer->$_ } qw(state loop data deadline interval)],
            [$state, undef, undef, undef, 0], 'accessors';
        ok $timer->is_terminal && !$timer->is_active, 'predicates';
        is $timer->cancel, $timer, 'cancel returns it';
        refused sub { $timer->data(1) },                      'terminal';
        refused sub { $timer->reschedule(after => 1) },       'Timer is not active';
        refused sub { Linux::Event::Loop->new->add($timer) }, 'Timer is not unattached';
        is $timer->state, $state, 'it stays as it is';
    }
    is timer(Linux::Event::Loop->default, sub { }, every => 2.5)->cancel->interval, 2.5,
        'interval stays readable';
};

subtest 'the Loop holds a Timer exactly while it is active' => sub {
    for my $how (sort keys %END) {
        my $loop = Linux::Event::Loop->new;
        my $weak;
        {
            my $timer;
            $weak = $timer = timer($loop, sub ($) { $timer->state });
            $timer->data($timer);
        }
        weaken $weak;
        ok $weak, 'held';
        $END{$how}[1]->(\$loop, \$weak);
        is $weak, undef, "freed after $how, though its callback and data referred to it";
    }
};

subtest 'a detached Timer' => sub {
    my $freed = 0;
    my $timer = timer(undef, holding(\$freed), data => guard(sub { $freed++ }), at => 5);
    refused sub { $timer->reschedule(after => 1) }, 'Timer is not active';
    is_deeply [$timer->cancel->state, $timer->deadline, $freed], ['cancelled', undef, 2], 'can be cancelled';
    timer(undef, holding(\$freed), data => guard(sub { $freed++ }))->state;
    is $freed, 4, 'or dropped';
};

subtest 'a one-shot during its callback' => sub {
    my $loop = Linux::Event::Loop->new;
    my %seen;
    my $timer = timer(
        $loop,
        sub ($timer) {
            %seen = map { $_ => $timer->$_ } qw(state loop data deadline expirations);
        },
        after => 1,
        data  => 'mine'
    );
    my $due = $timer->deadline;
    $clock->advance(5);
    $loop->poll;
    is_deeply \%seen,
        { state => 'active', loop => $loop, data => 'mine', deadline => $due, expirations => 1 },
        'is active, with the time that was due';
    is $timer->expirations, 1, 'expirations stays readable';
};

subtest 'cancel in its own callback' => sub {
    for my $schedule (qw(after every)) {
        my $loop = Linux::Event::Loop->new;
        my ($freed, @seen) = (0);
        my $callback = sub ($timer) {
            $timer->cancel;
            push @seen, $timer->state, ref $timer->data, $timer->loop, $timer->deadline, $freed;
            refused sub { $timer->reschedule(after => 1) }, 'Timer is not active';
        };
        my $timer =
            timer($loop, holding(\$freed, $callback), $schedule => 1, data => guard(sub { $freed++ }));
        for (1 .. 2) { $clock->advance(1); $loop->poll }
        is_deeply \@seen, ['cancelled', 'Local::Loop::Guard', $loop, undef, 0],
            "$schedule: data and loop last";
        is_deeply [$timer->state, $timer->data, $timer->loop, $freed], ['cancelled', undef, undef, 2],
            'until it returns';
    }
};

subtest 'destructors that an ending sets off may use the Loop' => sub {
    for my $how (qw(cancel expiry)) {
        my $loop   = Linux::Event::Loop->new;
        my $victim = timer($loop, sub { }, after => 60);
        my $fired  = 0;
        my $timer;
        my $data = guard(sub {
            $victim->cancel;
            $timer->cancel;
            timer($loop, sub ($) { $fired++ }) for 1 .. 100;
        });
        $timer = timer($loop, sub { }, data => $data);
        undef $data;
        $END{$how}[1]->(\$loop, \$timer);
        $loop->run_until_idle;
        is $fired, 100, $how;
    }
};

subtest 'a callback reaches the application through data' => sub {
    my $loop = Linux::Event::Loop->new;
    my ($near, $far) = unix_pair();
    my @objects = (stream($loop, $near), listener($loop));
    timer($loop, sub ($timer) { $_->close for $timer->data->@* }, data => \@objects);
    $loop->run_until_idle;
    is_deeply [map { $_->state } @objects], [qw(closed closed)], 'and closes a Stream and a Listener';
};

done_testing;

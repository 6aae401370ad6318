use v5.36;
use lib 't/lib';

use Local::Loop    qw(guard holding);
use Local::Signals qw(blocked_signals signalfd_count subscribe);
use Local::Test    qw(exception fd_count refused);
use POSIX          qw(SIGHUP SIGUSR1 SIGUSR2);
use Scalar::Util   qw(weaken);
use Test::More;

subtest 'attachment and cancel' => sub {
    my $loop   = Linux::Event::Loop->new;
    my $signal = subscribe($loop, SIGUSR1, sub { }, data => 'old');
    is_deeply [map { $signal->$_ } qw(state loop data)], ['active', $loop, 'old'], 'active';
    ok $signal->is_active && !$signal->is_terminal, 'its predicates';
    is $signal->data('new'), 'new',   'data is replaced';
    is $signal->data(undef), undef,   'and cleared';
    is $signal->cancel,      $signal, 'cancel returns it' for 1, 2;
    is_deeply [map { $signal->$_ } qw(state loop data)], ['cancelled', undef, undef], 'cancelled';
    ok !$signal->is_active && $signal->is_terminal, 'its predicates';
    refused sub { $signal->data(1) },    'terminal';
    refused sub { $loop->add($signal) }, 'Signal is not unattached';
    is signalfd_count(), 0, 'the descriptor goes with the last Signal';
};

subtest 'an end releases data, the callback and the object' => sub {
    my %end = (
        'cancel'              => sub ($,     $signal) { $signal->cancel },
        'the end of the Loop' => sub ($loop, $) { undef $$loop },
    );
    for my $how (sort keys %end) {
        my ($loop, $freed) = (Linux::Event::Loop->new, 0);
        my $signal = subscribe($loop, SIGUSR1, holding(\$freed), data => guard(sub { $freed++ }));
        $end{$how}->(\$loop, $signal);
        is_deeply [$signal->state, $freed, blocked_signals()], ['cancelled', 2, ''], $how;
        weaken $signal;
        is $signal, undef, 'the Loop has let go';
    }
    my $freed    = 0;
    my $detached = subscribe(undef, SIGUSR1, holding(\$freed), data => guard(sub { $freed++ }))->cancel;
    is_deeply [$detached->state, $freed], ['cancelled', 2], 'cancel before attachment';
};

subtest 'cancel in its own callback keeps data and loop until it returns' => sub {
    for my $dies (0, 1) {
        my ($loop, @seen) = Linux::Event::Loop->new;
        my $callback = sub ($signal, @) {
            @seen = (
                $signal->cancel->cancel->state, $signal->data,
                "@{[ $signal->loop ]}",         $signal->loop->count
            );
            die "on purpose\n" if $dies;
        };
        my $signal = subscribe($loop, SIGUSR1, $callback, data => 'kept');
        kill USR1 => $$;
        is exception(sub { $loop->poll }), $dies ? "on purpose\n" : undef, 'the callback ends';
        is_deeply \@seen, ['cancelled', 'kept', "$loop", 0], 'inside';
        is_deeply [$signal->data, $signal->loop], [undef, undef], 'afterwards';
    }
};

subtest 'a destructor set off by cancel may subscribe' => sub {
    my ($loop, $calls) = (Linux::Event::Loop->new, 0);
    my $again = sub {
        subscribe($loop, SIGUSR1, sub (@) { $calls++ });
    };
    subscribe($loop, SIGUSR1, sub { }, data => guard($again))->cancel;
    kill USR1 => $$;
    $loop->poll;
    is $calls, 1, 'delivered';
};

subtest 'one Loop at a time owns a number' => sub {
    my ($owner, $other, $third) = map { Linux::Event::Loop->new } 1 .. 3;
    my $first  = subscribe($owner, SIGUSR2);
    my $second = subscribe(undef, [SIGHUP, SIGUSR2], sub ($signal, @) { $signal->data('called') });
    my $before = fd_count();
    refused sub { $other->add($second) }, 'already owned by another Loop';
    is_deeply [$second->state, $second->loop, $other->count], ['unattached', undef, 0], 'it stays unattached';
    is_deeply [blocked_signals(), fd_count()], [SIGUSR2, $before], 'nothing is left behind';
    ok subscribe($third, SIGHUP)->cancel, 'it claimed none of its numbers';

    $first->cancel;
    $other->add($second);
    kill USR2 => $$;
    $other->poll;
    is $second->data, 'called', 'the number passes on once it is free';
};

subtest 'a Loop stops reading a number that it gave up' => sub {
    my ($old, $new, $calls) = (Linux::Event::Loop->new, Linux::Event::Loop->new, 0);
    subscribe($old, SIGHUP);
    subscribe($old, SIGUSR1)->cancel;
    subscribe($new, SIGUSR1, sub (@) { $calls++ });
    kill USR1 => $$;
    is_deeply [$old->poll, $new->poll, $calls], [0, 1, 1], 'only the new owner gets it';
};

done_testing;

use v5.36;
use lib 't/lib';

use Local::Loop    qw(is_readable);
use Local::Signals qw(signalfd_count subscribe);
use Local::Test    qw(exception loop_sleeps);
use POSIX          qw(SIGHUP SIGRTMIN SIGUSR1 SIGUSR2);
use Test::More;

my ($HUP, $USR1, $USR2, $QUEUED) = (SIGHUP, SIGUSR1, SIGUSR2, SIGRTMIN + 1);
my @calls;

sub logging ($name, $then = sub { }) {
    return sub ($signal, $number, $count) { push @calls, "$name:$number:$count"; $then->($signal) };
}

# A signal that we send to ourselves is pending when `kill` returns.
sub calls_after ($loop, @numbers) {
    kill $_, $$ for @numbers;
    $loop->poll;
    return join ' ', splice @calls;
}

subtest 'by ascending number, then in order of attachment' => sub {
    my $loop = Linux::Event::Loop->new;
    my $late = subscribe(undef, $USR1, logging('c'));
    subscribe($loop, [$USR2, $USR1], logging('a'));
    subscribe($loop, [$USR1, $HUP],  logging('b'));
    $loop->add($late);
    is calls_after($loop, $USR2, $USR1, $HUP), "b:$HUP:1 a:$USR1:1 b:$USR1:1 c:$USR1:1 a:$USR2:1", 'one turn';
    is signalfd_count(),                       1, 'through one descriptor';
    loop_sleeps $loop;
};

subtest 'each subscriber gets the full count' => sub {
    my $loop = Linux::Event::Loop->new;
    subscribe($loop, [$USR1, $QUEUED], logging($_)) for qw(a b);
    is calls_after($loop, ($USR1) x 3), "a:$USR1:1 b:$USR1:1", 'standard signals merge';
    is calls_after($loop, ($QUEUED) x $_), "a:$QUEUED:$_ b:$QUEUED:$_", "$_ real-time signals queue"
        for 1, 32, 33, 200;
};

subtest 'a signal waits for a driver, and all are one ready source' => sub {
    my $loop = Linux::Event::Loop->new;
    my $fd   = $loop->poll_fd;
    subscribe($loop, $USR1, logging('a'));
    kill $USR1, $$;
    subscribe($loop, [$USR1, $USR2], logging('b'));
    kill $USR2, $$;
    is "@calls", '', 'nothing runs inside new';
    ok is_readable($fd), 'poll_fd is readable';
    is $loop->poll,        1,                               'one source';
    is calls_after($loop), "a:$USR1:1 b:$USR1:1 b:$USR2:1", 'delivered';
    ok !is_readable($fd), 'poll_fd is quiet again';
};

subtest 'another process wakes a sleeping Loop' => sub {
    my ($loop, $parent) = (Linux::Event::Loop->new, $$);
    subscribe($loop, $USR1, logging(a => sub ($signal) { $signal->loop->stop }));
    my $pid = fork // die "fork: $!";
    POSIX::_exit(!kill $USR1, $parent) if !$pid;
    $loop->run;
    waitpid $pid, 0;
    is calls_after($loop), "a:$USR1:1", 'delivered';
};

subtest 'subscribers that change during a delivery' => sub {
    my $loop = Linux::Event::Loop->new;
    my $victim;
    my $meddle = sub ($signal) {
        $_->cancel for $signal, $victim;
        subscribe($loop, [$USR1, $USR2], logging('new'));
    };
    subscribe($loop, [$USR1, $USR2], logging(first => $meddle));
    $victim = subscribe($loop, [$USR1, $USR2], logging('victim'));
    subscribe($loop, [$USR1, $USR2], logging('last'));
    is calls_after($loop, $USR1, $USR2), "first:$USR1:1 last:$USR1:1 last:$USR2:1 new:$USR2:1",
        'the cancelled are skipped, and a new one misses the number in progress';
};

subtest 'the only subscriber replaces itself' => sub {
    my $loop = Linux::Event::Loop->new;
    my $swap = sub ($signal) { $signal->cancel; subscribe($loop, $USR1, logging('new')) };
    subscribe($loop, [$USR1, $USR2], logging(old => $swap));
    is calls_after($loop, $USR1, $USR2), "old:$USR1:1", 'the old one hears no more';
    is calls_after($loop, $USR1),        "new:$USR1:1", 'the new one works';
    is signalfd_count(),                 1,             'one descriptor';
};

subtest 'a signal raised in its own callback comes on a later turn' => sub {
    my $loop = Linux::Event::Loop->new;
    subscribe($loop, $USR1, logging(a => sub ($) { kill $USR1, $$ }));
    is calls_after($loop, $USR1), "a:$USR1:1", 'one call in this turn';
    is calls_after($loop),        "a:$USR1:1", 'one in the next';
};

my $EVERYONE = "a:$USR1:1 b:$USR1:1 a:$USR2:1 b:$USR2:1";

subtest 'stop does not shorten a delivery' => sub {
    my $loop = Linux::Event::Loop->new;
    subscribe($loop, [$USR1, $USR2], logging($_ => sub ($signal) { $signal->loop->stop })) for qw(a b);
    kill $_, $$ for $USR1, $USR2;
    $loop->run;
    is join(' ', splice @calls), $EVERYONE, 'all were called';
};

subtest 'nor does die' => sub {
    my $loop    = Linux::Event::Loop->new;
    my @signals = map {
        subscribe($loop, [$USR1, $USR2], logging($_ => sub ($) { die [$calls[-1]] }))
    } qw(a b);
    kill $_, $$ for $USR1, $USR2;
    is_deeply exception(sub { $loop->run }), ["a:$USR1:1"], 'the first exception leaves the driver';
    is join(' ', splice @calls),         $EVERYONE, 'after all were called';
    is grep({ $_->is_active } @signals), 2,         'all stay active';

    my @handled;
    $loop->set_exception_handler(sub ($, $source) { push @handled, "$source" });
    is calls_after($loop, $USR1, $USR2), $EVERYONE, 'they are called again';
    is "@handled", "@signals @signals",             'and a handler gets each exception, with its Signal';
};

subtest 'a nested turn serves the others, and holds what is for the caller' => sub {
    my $loop = Linux::Event::Loop->new;
    my $wait = sub ($) {
        return if @calls > 1;
        for (1, 2) { kill $QUEUED, $$; $loop->turn(0) }
        is $loop->turn(0), 0, 'the held signals do not make the inner turn spin';
        push @calls, 'back';
    };
    subscribe($loop, $QUEUED, logging(a => $wait));
    subscribe($loop, $QUEUED, logging('b'));
    is calls_after($loop, $QUEUED), "a:$QUEUED:1 b:$QUEUED:1 b:$QUEUED:1 b:$QUEUED:1 back a:$QUEUED:2",
        'none is lost';
};

subtest 'Signals do not keep run_until_idle waiting' => sub {
    my $loop = Linux::Event::Loop->new;
    subscribe($loop, $USR1);
    $loop->run_until_idle;
    is_deeply [$loop->alive, $loop->count], [0, 1], 'counted, but not alive';
};

done_testing;

#!/usr/bin/env perl
use v5.36;
use lib 't/lib';

use Local::Loop qw(holding is_readable ready_pair timer);
use Local::Test qw(exception loop_sleeps refused unix_pair);
use Test::More;

my @log;

sub logging ($name) {
    return sub ($, $readable, $writable) {
        push @log, "$name:" . ($readable ? 'r' : '') . ($writable ? 'w' : '');
    };
}

sub turn_log ($loop) {
    @log = ();
    $loop->poll;
    return join ' ', sort @log;
}

subtest 'the callback gets the handle and what is ready' => sub {
    my $loop = Linux::Event::Loop->new;
    my ($near, $far) = ready_pair();
    for my $target ($near, fileno $near, *$near) {
        my @arguments;
        my $handle = $loop->io($target, 'r', sub (@given) { @arguments = @given });
        $loop->poll;
        is_deeply [$arguments[0] == $handle, map { !!$_ } @arguments[1 .. $#arguments]], [!!1, !!1, !!0],
            "for $target";
        $handle->cancel;
    }
};

subtest 'events changes the interest' => sub {
    my $loop = Linux::Event::Loop->new;
    my ($near, $far) = ready_pair();
    my $handle = $loop->io($near, '', logging('a'));
    is turn_log($loop), '', 'none at first';
    for my $case ([r => 'a:r'], [w => 'a:w'], [rw => 'a:rw'], [h => ''], ['' => ''], [r => 'a:r']) {
        my ($events, $expected) = @$case;
        $handle->events($events);
        is $handle->events, $events,   "'$events' reads back";
        is turn_log($loop), $expected, 'and takes effect';
    }
};

subtest 'several handles share a descriptor' => sub {
    my $loop = Linux::Event::Loop->new;
    my ($near, $far) = ready_pair();
    my %handle = map { $_->[0] => $loop->io($near, $_->[1], logging($_->[0])) } [a => 'r'], [b => 'r'],
        [c => 'w'];
    is turn_log($loop), 'a:r b:r c:w', 'each hears of its own interest';
    is $loop->poll,     1,             'from one source';
    $handle{a}->cancel for 1 .. 2;
    is turn_log($loop), 'b:r c:w', 'cancelling one leaves the others';
    $handle{a}->events('rw');
    $handle{c}->cancel;
    is turn_log($loop), 'b:r', 'and is final';
    sysread $near, my $byte, 1;
    is $loop->poll, 0, 'merged interest shrinks too';
};

subtest 'a handle and a watch share a descriptor' => sub {
    my $loop = Linux::Event::Loop->new;
    my ($near, $far) = ready_pair();
    my $handle = $loop->io($near, 'w', logging('a'));
    my $watch  = $loop->watch(fh => $near, read => sub ($) { push @log, 'watch' });
    is turn_log($loop), 'a:w watch', 'both are called';
    $watch->cancel;
    is turn_log($loop), 'a:w', 'the handle outlives the watch';
    $loop->watch(fh => $near, read => sub ($) { push @log, 'watch' });
    $handle->cancel;
    is turn_log($loop), 'watch', 'and the reverse';
};

subtest 'changes during an event' => sub {
    for my $change (['cancel'], [events => '']) {
        my ($method, @arguments) = @$change;
        my $loop = Linux::Event::Loop->new;
        my ($near, $far)      = ready_pair();
        my ($calls, @handles) = (0);
        @handles = map {
            $loop->io($near, 'r', sub (@) { $calls++; $_->$method(@arguments) for @handles })
        } 1 .. 3;
        $loop->poll;
        is $calls, 1, "$method suppresses what was collected";
    }
};

subtest 'a hang-up or error wakes readers and writers' => sub {
    my $loop = Linux::Event::Loop->new;
    pipe my $reader, my $writer or die "pipe: $!";
    my @handles = map { $loop->io($reader, $_, logging($_)) } 'r', 'w', 'h', '';
    is turn_log($loop), '', 'not before';
    close $writer;
    like turn_log($loop), qr/\Ah:\w* r:r w:w\z/, 'end of a pipe';
    $_->events('') for @handles;
    loop_sleeps $loop, 'with no interest the Loop sleeps';

    pipe my $gone, my $full or die "pipe: $!";
    $full->blocking(0);
    1 while syswrite $full, 'x' x 65536;
    $loop->io($full, 'w', logging('full'));
    is turn_log($loop), '', 'a full pipe is not writable';
    close $gone;
    is turn_log($loop), 'full:w', 'until its reader goes';
};

subtest 'a half-close does not spin a handle that is not reading' => sub {
    my $loop = Linux::Event::Loop->new;
    my ($near, $far) = unix_pair();
    $near->blocking(0);
    1 while syswrite $near, 'x' x 65536;
    $loop->io($near, 'w', logging('a'));
    shutdown $far, 1;
    loop_sleeps $loop;
};

subtest 'files are always ready' => sub {
    for my $path (__FILE__, '/dev/null') {
        my $loop = Linux::Event::Loop->new;
        my $fd   = $loop->poll_fd;
        open my $file, '<', $path or die "$path: $!";
        my $handle = $loop->io($file, 'rw', logging('a'));
        ok is_readable($fd), "$path: poll_fd is readable";
        is turn_log($loop), 'a:rw', 'it is called';
        is $loop->run_once, 1,      'without a wait';
        ok is_readable($fd), 'again and again';
        my $timer = timer($loop, sub ($) { $loop->stop }, after => 0.002);
        $loop->run;
        is $timer->state, 'expired', 'beside other work';

        for my $events ('h', '') {
            $handle->events($events);
            is $loop->poll, 0, "not for '$events'";
        }
        $handle->events('r');
        is turn_log($loop), 'a:r', 'interest can return';
        $handle->cancel;
        is $loop->poll, 0, 'cancel ends it';
        ok !is_readable($fd), 'and poll_fd is quiet';
    }
};

subtest 'cancel releases the callback and leaves the descriptor' => sub {
    my $loop = Linux::Event::Loop->new;
    my ($near, $far) = ready_pair();
    my $freed  = 0;
    my $handle = $loop->io($near, 'r', holding(\$freed));
    $handle->cancel;
    is $freed, 1, 'released';
    ok $near->blocking, 'flags are untouched';
    is sysread($near, my $byte, 1), 1, 'still open';
};

subtest 'refusals' => sub {
    my $loop = Linux::Event::Loop->new;
    my ($near, $far) = ready_pair();
    my ($closed) = unix_pair();
    close $closed;
    refused sub {
        $loop->io($near, $_, sub { });
    }, 'events' for 'x', 'read', undef;
    refused sub { $loop->io($near, 'r', $_) }, 'must be a coderef' for undef, 'name';
    refused sub {
        $loop->io($closed, 'r', sub { });
    }, 'no file descriptor';
    refused sub {
        $loop->io(-1, 'r', sub { });
    }, 'non-negative integer';
    ok exception(sub {
        $loop->io(900, 'r', sub { });
        }),
        'a number that is not open';
    is $loop->alive, 0, 'nothing was registered';
    my $handle = $loop->io($near, 'r', logging('a'));
    refused sub { $handle->events('x') }, 'events';
    is turn_log($loop), 'a:r', 'the interest is unchanged';
};

done_testing;

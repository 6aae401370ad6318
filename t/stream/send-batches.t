#!perl
use v5.36;

# The output of several Streams may share a system call. It arrives as it would without.

use lib 't/lib';
use Test::More;

use POSIX       ();
use Time::HiRes ();

use Local::Subjects qw(LINES each_subject subject);
use Local::Test     qw(exception);

sub crowd ($subject, $count, %options) {
    my @pairs = [$subject->start(%options)];
    push @pairs, [$subject->start(%options, beside => $pairs[0][1])] for 2 .. $count;
    return ([map { $_->[0] } @pairs], [map { $_->[1] } @pairs]);
}

# Runs the code in a turn of the Loop.
sub in_turn ($far, $code) {
    my $has_run;
    $far->loop->defer(sub { $code->(); $has_run = 1 });
    return $far->turn_until(sub { $has_run });
}

my @ECHO = (on_data => sub ($self, $bytes) { $self->write($bytes) });

each_subject 'replies of one turn share a call, where there is a ring' => ['socket'] => sub ($subject) {
    my (undef, $fars)     = my @kept = crowd($subject, 8, @ECHO);
    my ($loop, $expected) = ($fars->[0]->loop, '');

    # On a busy machine a batch is cut short, and so several rounds may be needed.
    $fars->[0]->turn_until(sub {
        $expected .= 'ping';
        $_->send('ping') for @$fars;
        $_->expect(length $expected) for @$fars;
        return $loop->stats->{io_uring_sends} > 1 || !$loop->stats->{io_uring};
    });
    is_deeply [map { $_->received } @$fars], [($expected) x 8], 'each peer gets its own';
    is $loop->stats->{io_uring}, 0, 'LINUX_EVENT_IO_URING=0 is obeyed'
        if ($ENV{LINUX_EVENT_IO_URING} // '') eq '0';
};

each_subject 'a broadcast to more Streams than a batch holds keeps each one in order' => ['socket'] =>
    sub ($subject) {
    my ($nears, $fars) = crowd($subject, $subject->has('plain') ? 150 : 10);
    my @messages = ('a', 'b' x 5000, 'c' x 20_000, 'd');
    in_turn $fars->[0], sub {
        for my $message (@messages) { $_->write($message) for @$nears }
    };
    my $all = join '', @messages;
    is scalar(grep { $_->expect(length $all) eq $all } @$fars), scalar @$fars, 'all have all';
    };

each_subject 'a full socket and a gone peer harm no other of the batch' => ['socket'] => sub ($subject) {
    my ($nears, $fars) = crowd($subject, 6);
    $_->pause_read for @$nears;
    $fars->[4]->stop_reading if $subject->has('plain');
    my ($sent, $serial) = ('', 0);
    until ($nears->[5]->is_write_blocked) {
        in_turn $fars->[0], sub {
            my $chunk = sprintf('%07d|', $serial++) x 1000;
            $_->write($chunk) for @$nears;
            $sent .= $chunk;
        };
    }
    ok $fars->[$_]->expect(length $sent) eq $sent, "peer $_ gets every byte once" for 3, 5;
    like $nears->[4]->events, qr/\Aerror\(io.\w+\) close\z/, 'the gone one is reported once'
        if $subject->has('plain');
};

each_subject 'a lone write leaves inside the call' => ['socket', 'direct'] => sub ($subject) {
    my ($near, $far) = $subject->start;
    in_turn $far, sub { $near->write('now'); is $far->arrives(3), 'now', 'with no turn in between' };
};

subtest "write_coalescing => 'off' exempts a Stream" => sub {
    my ($nears, $fars) = crowd(subject('Unix socket'), 6, tuning => { write_coalescing => 'off' });
    in_turn $fars->[0], sub {
        $_->write('x') for @$nears;
        is join('', map { $_->received } @$fars), 'x' x 6, 'each write has left';
    };
};

subtest 'batched output leaves before anything could show or lose it' => sub {
    my %ways = (
        close         => sub ($near) { $near->close },
        detach        => sub ($near) { $near->detach },
        pending_bytes => sub ($near) { is $near->pending_bytes, 0, 'nothing is pending' },
        turn          => sub ($near) { $near->loop->turn(0) },
        fork          => sub ($) { waitpid(fork || POSIX::_exit(0), 0) },
    );
    for my $way (sort keys %ways) {
        my ($nears, $fars) = crowd(subject('Unix socket'), 6);
        in_turn $fars->[0], sub {
            $_->write('x') for @$nears;
            $ways{$way}->($nears->[-1]);
            is $fars->[-1]->received, 'x', "before $way";
        };
        is join('', map { $_->received } @$fars), 'x' x 6, 'and exactly once';
    }
};

subtest 'a slow callback does not hold back the replies before the next one' => sub {
    my ($fars, @seen);
    my $slow = sub ($self, $) {
        push @seen, scalar grep { length $_->received } @$fars;
        $self->write('done');
        Time::HiRes::sleep(0.01);
    };
    (undef, $fars) = my @kept = crowd(subject('Unix socket'), 12, on_data => $slow);
    $_->send('go') for @$fars;
    $fars->[0]->turn_until(sub { @seen == 12 });
    is_deeply [@seen[4 .. 11]], [4 .. 11], 'after at most four callbacks';
};

subtest 'input that was received ahead of its callback is not lost' => sub {
    my %ways = (
        'a pause'      => sub ($nears) { $_->pause_read for @$nears },
        'stop'         => sub ($nears) { $nears->[0]->loop->stop },
        'an exception' => sub ($) { die "planned\n" },
    );
    for my $way (sort keys %ways) {
        my ($nears, $fars, $disturb);
        my $reply = sub ($self, $line) {
            $self->send($line);
            return if !$disturb;
            $disturb = 0;
            $ways{$way}->($nears);
        };
        ($nears, $fars) = crowd(subject('Unix socket'), 20, LINES, on_message => $reply);
        my ($loop, $expected) = ($fars->[0]->loop, '');
        my $exchange = sub ($before_waiting) {
            $expected .= "one\ntwo\n";
            $_->send("one\ntwo\n") for @$fars;
            $before_waiting->();
            $_->expect(length $expected) for @$fars;
        };
        $fars->[0]->turn_until(sub {
            $exchange->(sub { });
            return $loop->stats->{io_uring_receives} || !$loop->stats->{io_uring};
        });
        $disturb = 1;
        $exchange->(sub {
            exception(sub { $loop->poll });
            $_->resume_read for @$nears;
        });
        is_deeply [map { $_->received } @$fars], [($expected) x 20], "after $way";
    }
};

done_testing;

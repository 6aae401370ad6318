#!perl
use v5.36;

use lib 't/lib';
use Test::More;

use Errno       qw(EBADF ECONNRESET);
use File::Temp  ();
use List::Util  qw(max);
use Time::HiRes qw(time);

use Linux::Event::Kernel::Timer;
use Local::Subjects qw(each_subject subjects);
use Local::Test     qw(in_child loop_sleeps);

# Puts an object of each subject on one Loop, so that one measurement covers them all.
sub all_on_one_loop ($needs, $prepare) {
    my @pairs;
    for my $subject (subjects(@$needs)) {
        my @pair = $subject->start(beside => @pairs ? $pairs[0][1] : undef);
        $prepare->(@pair, $subject);
        push @pairs, [@pair, $subject->name];
    }
    return ($pairs[0][1]->loop, @pairs);
}

each_subject 'a handle closed behind the object is an error, and harms no other file' => ['plain'] =>
    sub ($subject) {
    my ($near, $far) = $subject->start;
    close $far->near_write;
    my @files = map { File::Temp->new } 1 .. 8;
    is $near->write('secret'),   0,                       'write returns 0';
    is $near->events,            'error(io/write) close', 'an error';
    is $near->last_error->errno, EBADF,                   'EBADF';
    undef $near;
    $far->settle;
    is_deeply [map { (stat $_)[7] } @files], [(0) x 8], 'files opened since are open and empty';
    };

each_subject 'nor does a queue, a read or a close reach another file' => ['plain'] => sub ($subject) {
    my ($near, $far) = $subject->start;
    $far->clog;
    $far->send('input');
    close $_ for $far->near_read, $far->near_write;
    my @files = map { File::Temp->new } 1 .. 8;
    $far->collect;
    $far->settle;
    $near->close;
    is_deeply [map { (stat $_)[7] } @files], [(0) x 8], 'files opened since are open and empty';
    is $far->expect_eof =~ /\A0{15}\|/, 1, 'and the descriptor is released in the end';
};

each_subject 'no write raises SIGPIPE or disturbs its settings' => sub ($subject) {
    my ($status, $output) = in_child(<<~'PERL', $subject->name);
        use Local::Subjects qw(LINES subject);
        use POSIX qw(SIGPIPE SIG_BLOCK SIG_UNBLOCK sigprocmask);
        my $subject = subject(shift);
        sub signal_state () {
            open my $status, '<', '/proc/self/status' or die "status: $!";
            return join '', grep { /^(?:SigPnd|ShdPnd|SigBlk|SigIgn|SigCgt)/ } readline $status;
        }
        my %ways = (
            immediate => sub ($near, $far) { $far->stop_reading; $near->is_closed or $near->write('x') for 1 .. 1000 },
            queued    => sub ($near, $far) { $far->clog; $far->stop_reading },
            held      => sub ($near, $far) {
                $near->tune(write_coalescing => 'turn');
                $far->loop->defer(sub { $near->write('x'); $far->stop_reading });
            },
        );
        $SIG{PIPE} = 'DEFAULT';
        for my $how (SIG_UNBLOCK, SIG_BLOCK) {
            sigprocmask $how, POSIX::SigSet->new(SIGPIPE);
            for my $way (sort keys %ways) {
                my ($near, $far) = $subject->start(on_eof => sub ($) { });
                my $before = signal_state();
                $ways{$way}->($near, $far);
                $far->await_event('close');
                say $near->events =~ s/\(.*\)//r, signal_state() eq $before ? '' : " and $way changed signals";
            }
        }
        PERL
    is $status, 0,                   'the process lives';
    is $output, "error close\n" x 6, 'one error and one close each time';
};

subtest 'the Loop sleeps after EOF, with no output queued' => sub {
    my ($loop, @pairs) = all_on_one_loop([], sub ($near, $far, $) { $far->finish });
    loop_sleeps($loop);
    is $_->[0]->events, 'eof', "$_->[2]: one on_eof" for @pairs;
};

subtest 'the Loop sleeps after EOF with 30 MB queued, and the output still drains' => sub {
    my $bytes = '0123456789' x 3_000_000;
    my ($loop, @pairs) = all_on_one_loop(
        ['half_close'],
        sub ($near, $far, $) {
            $near->write($bytes);
            $far->finish;
            $far->await_event('eof');
            $far->await_stall;
        }
    );
    loop_sleeps($loop);
    while (my $pair = shift @pairs) {
        my ($near, $far, $name) = @$pair;
        ok $far->expect(length $bytes) eq $bytes, "$name: everything arrives";
        is $near->events, 'eof drain', "$name: one on_eof";
    }
};

subtest 'the Loop sleeps while a paused object has a hang-up waiting' => sub {
    my ($loop, @pairs) = all_on_one_loop(
        ['tail'],
        sub ($near, $far, $subject) {
            $near->pause_read;
            $far->send('tail');
            $far->finish;
            $far->stop_reading if !$subject->has('split');
        }
    );
    loop_sleeps($loop);
    for my $pair (@pairs) {
        my ($near, $far, $name) = @$pair;
        is $near->events, '', "$name: nothing is delivered";
        $near->resume_read;
        $far->await_event('eof');
        $far->settle;
        is $near->events, 'data(tail) eof', "$name: the tail, then one EOF";
    }
    loop_sleeps($loop, 'and it sleeps afterwards');
};

subtest 'the Loop sleeps while a paused terminal is hung up' => sub {
    plan skip_all => 'this system has no pseudo-terminals' if !subjects('!tail');
    my ($loop, @pairs) = all_on_one_loop(['!tail'], sub ($near, $far, $) { $near->pause_read; $far->finish });
    loop_sleeps($loop);
    for my $pair (@pairs) {
        my ($near, $far, $name) = @$pair;
        $near->resume_read->note('resumed');
        $far->await_event('eof');
        is $near->events, 'resumed eof', "$name: EOF waits";
    }
};

subtest 'the Loop sleeps when a finished direction stays ready' => sub {
    my ($loop, @pairs) =
        all_on_one_loop(['plain'], sub ($near, $far, $) { $far->send('unread'); $near->close_read });
    loop_sleeps($loop);
    is $_->[0]->events, '', "$_->[2]: no callback" for @pairs;
};

each_subject 'input that precedes a reset is delivered' => ['reset', 'plain'] => sub ($subject) {
    for my $tuning ({}, { read_size => 1, read_budget_bytes => 1 }) {
        my ($near, $far) = $subject->start(tuning => $tuning);
        $far->send('reply');
        $far->reset;
        $far->await_event('close');
        is $near->input, 'reply', 'all of it';
        like $near->events, qr{\) error\(io/\w+\) close\z}, 'then the error';
        is $near->last_error->errno, ECONNRESET, 'ECONNRESET';
    }
};

each_subject 'a peer that never runs dry does not starve a Timer' => sub ($subject) {
    my ($far, $beats, $give_up) = (undef, 0, time + 20);
    my $refill = sub ($self, $bytes) {
        $self->{bytes} += length $bytes;
        $far->offer($bytes) if time < $give_up;
    };
    (my $near, $far) = $subject->start(tuning => { read_size => 512 }, on_data => $refill);
    $far->send('x' x 3072);
    my $timer =
        Linux::Event::Kernel::Timer->new(loop => $far->loop, every => 0.01, on_timer => sub ($) { $beats++ });
    $far->turn_until(sub { $beats >= 5 && $near->{bytes} > 200_000 });
    cmp_ok time, '<', $give_up, 'it fired while the input kept coming';
};

each_subject 'input held in user space needs no further byte from the peer' => sub ($subject) {
    my $on_data = sub ($self, $bytes) {
        $self->on_data($bytes);
        return if $self->count('data') > 1;
        $self->pause_read;
        Linux::Event::Kernel::Timer->new(
            loop     => $self->loop,
            after    => 0.01,
            on_timer => sub ($) { $self->resume_read }
        );
    };
    my ($near, $far) = $subject->start(tuning => { read_size => 1024 }, on_data => $on_data);
    $far->send('0123456789' x 1000);
    ok $far->await_input(10_000) eq '0123456789' x 1000, 'all 10,000 bytes arrive';
};

each_subject 'a producer that heeds write keeps the queue near the watermark' => sub ($subject) {
    my ($chunk, $left, $peak) = ('x' x 8192, 1024, 0);
    my $fill = sub ($self) {
        while ($left) {
            $left--;
            my $room = $self->write($chunk);
            $peak = max($peak, $self->pending_bytes);
            return if !$room;
        }
    };
    my ($near, $far) =
        $subject->start(tuning => { high_watermark => 65_536, low_watermark => 16_384 }, on_drain => $fill);
    $fill->($near);
    loop_sleeps($far->loop, 'the Loop sleeps while the reader does not read');
    is length $far->expect(8192 * 1024), 8192 * 1024, 'everything arrives';
    cmp_ok $peak, '>',  65_536,        'it blocked';
    cmp_ok $peak, '<=', 65_536 + 8192, 'within one write of the watermark';
};

done_testing;

#!/usr/bin/env perl
use v5.36;
use lib 't/lib';

use File::Temp     ();
use Local::Loop    qw(child_prints in_fork is_readable ready_pair timer);
use Local::Sources qw(each_source line_stream listener stream);
use Local::Test    qw(exception read_available unix_pair wait_for);
use Test::More;

# What a child may do to an inherited object. A refusal is fine; an effect on the parent is not.
my %MISCHIEF = (
    'exits'           => sub ($,     $,      $) { },
    'drops the Loop'  => sub ($loop, $probe, $) { undef $$loop; %$probe = () },
    'ends the object' => sub ($,     $probe, $end) {
        exception(sub { $probe->{object}->$end });
    },
    'changes its interest' => sub ($, $probe, $) {
        for my $call (
            [qw(reschedule after 3600)],
            [events => ''],
            map { [$_] } qw(disable_read disable_write pause pause_read close_read)
            )
        {
            my ($method, @arguments) = @$call;
            exception(sub { $probe->{object}->$method(@arguments) });
        }
    },
    'calls after_fork and ends it' => sub ($loop, $probe, $end) {
        $$loop->after_fork;
        $probe->{object}->$end;
        $$loop->poll;
    },
);

for my $deed (sort keys %MISCHIEF) {
    each_source "the parent is undisturbed by a child that $deed" => sub ($source) {
        my $loop  = Linux::Event::Loop->new;
        my $fd    = $loop->poll_fd;
        my $calls = 0;
        my $probe = $source->{start}->($loop, sub (@) { $calls++ });
        child_prints sub { $MISCHIEF{$deed}->(\$loop, $probe, $source->{end}) }, '',
            "$source->{name}: the child is quiet";
        $loop->poll while !$calls && is_readable($fd, 30);
        is $calls, 1, 'the parent wakes and gets its callback';
    };
}

subtest 'an armed Timer and a Unix path outlive the child' => sub {
    my $directory = File::Temp->newdir;
    my $loop      = Linux::Event::Loop->new;
    my $listener  = listener($loop, unix => "$directory/socket");
    my $detached  = listener(undef, unix => "$directory/detached");
    my $timer     = timer($loop, sub { }, after => 0.05);
    $loop->poll;
    for my $deed (
        sub { },
        sub { undef $loop; undef $detached },
        sub { $_->close for $listener, $detached },
        sub { $loop->after_fork }
        )
    {
        child_prints $deed, '', 'the child is quiet';
        ok -S "$directory/socket" && -S "$directory/detached", 'the paths remain';
    }
    $loop->run_once(30_000) if $timer->is_active;
    is $timer->state, 'expired', 'the Timer fires';
};

subtest 'a child sends none of the queued output' => sub {
    my $loop = Linux::Event::Loop->new;
    my ($near, $far) = unix_pair();
    my $stream = stream($loop, $near);
    $stream->write('x' x 1_000_000);
    my $received = length read_available($far);
    child_prints $_, '', 'the child is quiet'
        for sub { }, sub { $stream->close }, sub { $loop->after_fork; $loop->poll };
    is read_available($far), '', 'nothing was sent';
    $stream->write('!');
    wait_for $loop, sub { ($received += length read_available($far)) >= 1_000_001 };
    is $received, 1_000_001, 'the parent sends it once, on a connection that is still open';
};

subtest 'io handles cancel silently in a child' => sub {
    my $loop = Linux::Event::Loop->new;
    my ($near, $far) = ready_pair();
    my $handle = $loop->io($near, 'r', sub { });
    child_prints sub { $handle->cancel; print 'done' }, 'done', 'no exception';
};

each_source 'a callback forks' => sub ($source) {
    my ($status, $output) = in_fork(sub {
        my $loop = Linux::Event::Loop->new;
        my $pid;
        my $callback = sub (@) {
            timer($loop, sub ($) { print $pid ? 'parent goes on' : 'child goes on'; $loop->stop });
            $pid = fork // die "fork: $!";
            waitpid $pid, 0 if $pid;
        };
        my $probe = $source->{start}->($loop, $callback);
        print((exception(sub { $loop->run }) // '') =~
                s/.*cannot be used .* after fork.*/child is refused, /sr);
    });
    is "$status: $output", '0: child is refused, parent goes on', $source->{name};
};

subtest 'a child drops collected events and held output' => sub {
    child_prints sub {
        my $loop = Linux::Event::Loop->new;
        my ($near, $far) = unix_pair();
        my $pid;
        my $on_message = sub ($stream, $line) {
            $stream->send(uc $line);
            print $line;
            return $loop->stop if $line eq 'c';
            return             if defined $pid;
            $pid = fork // die "fork: $!";
            waitpid $pid, 0 if $pid;
        };
        line_stream($loop, $near, on_message => $on_message);
        syswrite $far, "a\nb\nc\n";
        exception(sub { $loop->run });
        print ' ', read_available($far) if $pid;
    }, "abc A\nB\nC\n", 'each frame is handled and answered once';
};

done_testing;

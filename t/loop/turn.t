#!/usr/bin/env perl
use v5.36;
use lib 't/lib';

use Local::Loop    qw(ready_pair real_time timer);
use Local::Sources qw(each_source line_stream);
use Local::Test    qw(exception refused unix_pair wait_for);
use Test::More;

subtest 'one wait and dispatch' => sub {
    my $loop = Linux::Event::Loop->new;
    my ($near, $far) = ready_pair();
    my @running;
    my $callback = sub (@) { push @running, $loop->running };
    timer($loop, $callback) for 1 .. 2;
    $loop->defer($callback) for 1 .. 2;
    $loop->watch(fh => $near, read => $callback, write => $callback);
    is $loop->turn(0), 6,             'returns the number of callbacks';
    is "@running",     '1 1 1 1 1 1', 'running is true in them';
    is $loop->running, 0,             'and false afterwards';
};

subtest 'the timeout is in seconds and rounds up' => sub {
    my $loop = Linux::Event::Loop->new;
    for my $seconds (0.0001, 0.0015, 0.02) {
        my $start = real_time();
        is $loop->turn($seconds), 0, "nothing in $seconds";
        cmp_ok real_time() - $start, '>=', $seconds, 'not early';
    }
    for my $unlimited ([], [undef], [-1], [-0.5]) {
        timer($loop, sub { }, after => 0.005);
        is $loop->turn(@$unlimited), 1, 'undef or a negative value waits for work';
    }
};

each_source 'a callback can wait for other work' => sub ($source) {
    my $loop = Linux::Event::Loop->new;
    my ($near, $far) = ready_pair();
    my @log;
    my $probe = $source->{start}->(
        $loop,
        sub (@) {
            my $pending = 4;
            timer($loop, sub ($) { $pending-- }, after => $_) for 0, 0.002;
            $loop->defer(sub { $pending-- });
            $loop->watch(fh => $near, read => sub ($watch) { $pending--; $watch->cancel });
            $loop->turn(undef) while $pending;
            push @log, $loop->running;
        }
    );
    wait_for $loop, sub { @log };
    $loop->poll;
    is "@log", '1', $source->{name};
};

subtest 'no event is delivered twice' => sub {
    my $loop  = Linux::Event::Loop->new;
    my @pairs = map { [ready_pair()] } 1 .. 4;
    my %calls;
    my $nesting = sub ($name, $fh = undef) {
        return sub (@) {
            sysread $fh, my $byte, 1 if $fh && !$calls{$name};
            $calls{$name}++;
            $loop->turn(0);
        };
    };
    $loop->watch(fh => $pairs[$_][0], read => $nesting->("watch $_", $pairs[$_][0])) for 0, 1;
    $loop->io($pairs[$_][0], 'r', $nesting->("io $_", $pairs[$_][0]))                for 2, 3;
    timer($loop, $nesting->("timer $_"))                                             for 0, 1;
    $loop->defer($nesting->("defer $_"))                                             for 0, 1;
    $loop->poll                                                                      for 1, 2;
    is_deeply [values %calls], [(1) x 8], 'though every callback nests' or diag explain \%calls;
};

subtest 'order holds across depths' => sub {
    for my $queue (\&timer, \&Linux::Event::Loop::defer) {
        my $loop = Linux::Event::Loop->new;
        my @log;
        for my $number (1 .. 4) {
            $queue->($loop, sub (@) { push @log, $number; $loop->turn(0) if $number == 2 });
        }
        $loop->poll;
        is "@log", '1 2 3 4', 'the inner turn goes on where the outer one was';
    }
};

subtest 'what an inner turn cancels is dropped from the outer' => sub {
    my $loop  = Linux::Event::Loop->new;
    my @pairs = map { [ready_pair()] } 1 .. 3;
    my ($calls, @watches) = (0);
    my $read = sub ($) {
        if ($calls++) { $_->cancel for @watches }
        else          { $loop->turn(0) }
    };
    @watches = map { $loop->watch(fh => $_->[0], read => $read) } @pairs;
    $loop->poll;
    is $calls, 2, 'the third is never called';
};

subtest 'a source whose callback is on the stack is not re-entered' => sub {
    my @keep;
    my %start = (
        'repeating Timer'   => sub ($loop, $code) { timer($loop, $code, every => 0.001) },
        'rescheduled Timer' => sub ($loop, $code) {
            timer($loop, sub ($timer) { $timer->reschedule(after => 0); $code->() });
        },
        watch => sub ($loop, $code) {
            push @keep, my ($near, $far) = ready_pair();
            $loop->watch(fh => $near, read => $code);
        },
        'watch with a hang-up' => sub ($loop, $code) {
            my ($near) = unix_pair();
            $loop->watch(fh => $near, error => $code);
        },
        Stream => sub ($loop, $code) {
            push @keep, my ($near, $far) = unix_pair();
            syswrite $far, "a\nb\n";
            line_stream($loop, $near,
                on_message => sub (@) { syswrite $far, "c\n" if $far; undef $far; $code->() });
        },
    );
    for my $name (sort keys %start) {
        my $loop = Linux::Event::Loop->new;
        my ($calls, $inner, $waited) = (0);
        my $callback = sub (@) {
            return if $calls++;

            # The first inner turns may be woken by the source itself, and set it aside.
            $inner = $loop->turn(0.03) + $loop->turn(0.03);
            my $start = real_time();
            $inner += $loop->turn(0.03) + $calls - 1;
            $waited = real_time() - $start;
        };
        $start{$name}->($loop, $callback);
        wait_for $loop, sub { $calls };
        is $inner, 0, $name;
        cmp_ok $waited, '>=', 0.03, 'the inner wait sleeps';
        ok wait_for($loop, sub { $calls > 1 }), 'and the source is heard again afterwards';
    }
};

subtest 'an io handle is re-entered' => sub {
    my $loop = Linux::Event::Loop->new;
    my ($near,  $far) = ready_pair();
    my ($depth, @log) = (0);
    $loop->io($near, 'r', sub (@) { push @log, ++$depth; $loop->turn(0) if $depth < 3; push @log, 'out' });
    $loop->poll;
    is "@log", '1 2 3 out out out', 'as other event loops do';
};

subtest 'a Stream can flush while its own callback waits' => sub {
    my $loop = Linux::Event::Loop->new;
    my ($near,     $far)  = unix_pair();
    my ($received, $done) = (0, 0);
    $loop->watch(fh => $far, read => sub ($) { $received += sysread $far, my $bytes, 1 << 20 });
    my $on_message = sub ($stream, $) {
        $stream->write('x' x 900_000);
        for (1 .. 1000) { $loop->turn(5) if $received < 900_000 }
        $done = $received;
    };
    line_stream($loop, $near, on_message => $on_message);
    syswrite $far, "go\n";
    wait_for $loop, sub { $done };
    is $done, 900_000, 'only its input is suspended';
};

subtest 'stop does not affect turn' => sub {
    my $loop = Linux::Event::Loop->new;
    timer($loop, sub ($) { $loop->stop }) for 1 .. 3;
    is $loop->turn(0), 3, 'at the top';

    my $inner;
    $loop->defer(sub {
        $loop->stop;
        timer($loop, sub { }) for 1 .. 2;
        $inner = $loop->turn(0);
    });
    $loop->run;
    is $inner, 2, 'nor after a stop, which still ends the drive';

    $loop->defer(sub {
        timer($loop, sub ($) { $loop->stop }) for 1 .. 2;
        $inner = $loop->turn(0);
    });
    $loop->run;
    is $inner, 2, 'a stop inside it is for the drive around it';
};

subtest 'drivers are refused under turn' => sub {
    my $loop = Linux::Event::Loop->new;
    $loop->defer(sub {
        refused sub { $loop->run_once(0) }, 'already running';
    });
    is $loop->turn(0), 1, 'the callback ran';
};

subtest 'an exception leaves only the inner turn' => sub {
    my $loop = Linux::Event::Loop->new;
    my @log;
    timer(
        $loop,
        sub ($) {
            push @log, exception(sub { $loop->turn(0) }), $loop->running;
        }
    );
    timer($loop, sub ($) { die "inner\n" });
    timer($loop, sub ($) { push @log, 'third'; $loop->stop });
    $loop->run;
    is_deeply [@log, $loop->running], ["inner\n", 1, 'third', 0], 'depth and queue are intact';

    my $calls = 0;
    timer($loop, sub ($) { $loop->turn(0) if !$calls++ }, after => 0, every => 0.001);
    timer($loop, sub ($) { die "through both\n" });
    is exception(sub { $loop->run }), "through both\n", 'or both, if nothing catches it';
    ok wait_for($loop, sub { $calls > 1 }), 'and the outer source is not left suspended';
};

subtest 'any depth' => sub {
    my $loop  = Linux::Event::Loop->new;
    my $depth = 0;
    my $nest  = sub { return if ++$depth == 90; $loop->defer(__SUB__); $loop->turn(0) };
    $loop->defer($nest);
    $loop->poll;
    is $depth,         90, 'ninety turns deep';
    is $loop->running, 0,  'and back';
};

done_testing;

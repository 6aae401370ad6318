#!/usr/bin/env perl
use v5.36;
use lib 't/lib';

use Local::Loop    qw(ready_pair timer);
use Local::Sources qw(client_of each_source listener stream);
use Local::Test    qw(unix_pair);
use Test::More;

each_source 'alive counts what the program attached' => sub ($source) {
    my $loop  = Linux::Event::Loop->new;
    my $probe = $source->{start}->($loop, sub { });
    my $end   = $source->{end};
    $loop->poll_fd;
    is $loop->alive, $source->{name} eq 'Signal' ? 0 : 1, $source->{name};
    $probe->{object}->$end;
    is $loop->alive, $source->{nested} // 0, 'until it ends';
};

subtest 'alive is a sum without internal descriptors and timers' => sub {
    my $loop = Linux::Event::Loop->new;
    is $loop->alive, 0, 'none at first';
    my ($near, $far) = unix_pair();
    stream($loop, $near, idle_timeout => 60);
    $loop->watch(fh => $far)           for 1 .. 2;
    timer($loop, sub { }, after => $_) for 0, 60;
    $loop->defer(sub { })              for 1 .. 2;
    is $loop->alive, 6, 'a Stream, a registration, two Timers and two calls';
    $loop->poll;
    is $loop->alive, 3, 'spent work is not counted';
};

subtest 'run_until_idle returns at once from an empty Loop' => sub {
    is_deeply [Linux::Event::Loop->new->run_until_idle], [], 'with nothing';
};

subtest 'it follows work that leads to more work' => sub {
    my $loop = Linux::Event::Loop->new;
    my ($near, $far) = ready_pair();
    my @log;
    my $read = sub ($watch) {
        push @log, 'read';
        $watch->cancel;
        $loop->defer(sub { push @log, 'deferred' });
    };
    timer($loop, sub ($) { push @log, 'timer'; $loop->watch(fh => $near, read => $read) }, after => 0.005);
    $loop->run_until_idle;
    is "@log", 'timer read deferred', 'to the end';
};

subtest 'it outlasts a Listener and its connections' => sub {
    my $loop     = Linux::Event::Loop->new;
    my $received = '';
    my $listener = listener(
        $loop,
        on_accept => sub ($listener, $) { $listener->close },
        stream    =>
            { on_data => sub ($, $bytes) { $received .= $bytes }, on_eof => sub ($stream) { $stream->end } },
    );
    my $client = client_of($listener);
    timer($loop, sub ($) { print {$client} 'last words'; close $client }, after => 0.005);
    $loop->run_until_idle;
    is $received, 'last words', 'the input was delivered';
};

subtest 'a cancelled deadline is not waited for' => sub {
    my $loop    = Linux::Event::Loop->new;
    my $distant = timer($loop, sub { }, after => 3600);
    timer($loop, sub ($) { $distant->cancel }, after => 0.002);
    $loop->run_until_idle;
    is $distant->state, 'cancelled', 'it returned';
};

subtest 'stop ends it early' => sub {
    my $loop = Linux::Event::Loop->new;
    timer($loop, sub ($) { $loop->stop }, every => 0.002);
    $loop->run_until_idle;
    is $loop->alive, 1, 'with work left';
};

done_testing;

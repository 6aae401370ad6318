#!/usr/bin/env perl
use v5.36;
use lib 't/lib';

use Local::Loop    qw(ready_pair timer);
use Local::Sources qw(each_source);
use Local::Test    qw(exception refused wait_for);
use Test::More;

each_source 'an exception leaves the driver unchanged' => sub ($source) {
    for my $thrown ("text\n", bless({}, 'Failure')) {
        my $loop  = Linux::Event::Loop->new;
        my $calls = 0;
        my $probe = $source->{start}->($loop, sub (@) { die $thrown if !$calls++ });
        my $error = exception(sub { $loop->run });
        if ($source->{wraps}) { like $error, qr/listener failed: .*(?:text|Failure)/, $source->{name} }
        else                  { is_deeply [ref $error, "$error"], [ref $thrown, "$thrown"], $source->{name} }
        is $loop->running, 0, 'the Loop is not running';
        next if !$source->{again};
        $source->{again}->($probe);
        ok wait_for($loop, sub { $calls == 2 }), 'the source is still registered';
    }
};

subtest 'through every driver' => sub {
    for my $drive (['run'], [run_for => 3600], ['run_once'], ['poll'], ['run_until_idle'], [turn => 0]) {
        my ($driver, @arguments) = @$drive;
        my $loop = Linux::Event::Loop->new;
        $loop->defer(sub { die "broken\n" });
        is exception(sub { $loop->$driver(@arguments) }), "broken\n", $driver;
        is $loop->running,                                0,          'which has ended';
    }
};

subtest 'undelivered work is intact' => sub {
    my $loop  = Linux::Event::Loop->new;
    my @pairs = map { [ready_pair()] } 1 .. 2;
    my $read  = sub ($watch) { sysread $watch->fh, my $byte, 1; die "watch\n" };
    $loop->watch(fh => $_->[0], read => $read) for @pairs;
    timer($loop, sub ($) { die "timer\n" })    for 1 .. 2;
    $loop->defer(sub { die "defer\n" })        for 1 .. 2;
    my @errors = map {
        exception(sub { $loop->poll })
            // 'none'
    } 1 .. 7;
    is pop @errors, 'none', 'it ends';
    is join('', sort @errors), "defer\ndefer\ntimer\ntimer\nwatch\nwatch\n",
        'after one callback for each drive';
};

subtest 'stop before die is forgotten too' => sub {
    my $loop = Linux::Event::Loop->new;
    timer($loop, sub ($) { $loop->stop; die "broken\n" });
    my @rest = map {
        timer($loop, sub { })
    } 1 .. 2;
    is exception(sub { $loop->run }), "broken\n", 'the exception wins';
    $loop->poll;
    is_deeply [map { $_->state } @rest], [qw(expired expired)], 'the next drive is whole';
};

each_source 'a handler takes the exception and the drive goes on' => sub ($source) {
    my $loop   = Linux::Event::Loop->new;
    my $thrown = bless {}, 'Failure';
    my ($argument, @handled);
    $loop->set_exception_handler(sub (@arguments) {
        push @handled, \@arguments;
        $loop->defer(sub { $loop->stop });
    });
    my $probe = $source->{start}->($loop, sub (@arguments) { ($argument) = @arguments; die $thrown });
    is exception(sub { $loop->run }), undef, $source->{name};
    is scalar @handled,               1,     'one call';
    my ($error, $object, @more) = $handled[0]->@*;
    if ($source->{wraps}) { like $error, qr/listener failed: .*Failure/, 'with the exception' }
    else                  { is $error, $thrown, 'with the exception' }
    is $object,      $source->{nested} ? $probe->{object} : $argument // $probe->{object}, 'and its source';
    is scalar @more, 0,                                                                    'and no more';
};

subtest 'with a handler the turn is not cut short' => sub {
    my $loop = Linux::Event::Loop->new;
    my ($near, $far) = ready_pair();
    my @handled;
    $loop->set_exception_handler(sub ($error, $) { push @handled, $error });
    $loop->watch(fh => $near, read => sub ($) { die "read\n" }, write => sub ($) { die "write\n" });
    timer($loop, sub ($) { die "timer\n" }) for 1 .. 2;
    $loop->defer(sub { die "defer\n" }) for 1 .. 2;
    local $@ = 'earlier';
    $loop->poll;
    is $@,                      'earlier',                                   '$@ is left alone';
    is join('', sort @handled), "defer\ndefer\nread\ntimer\ntimer\nwrite\n", 'every callback ran';
};

subtest 'a false exception object is still an exception' => sub {

    package FalseFailure {
        use overload bool => sub (@) { 0 }, fallback => 1;
    }
    my $loop = Linux::Event::Loop->new;
    my $handled;
    $loop->set_exception_handler(sub ($error, $) { $handled = ref $error });
    $loop->defer(sub { die bless {}, 'FalseFailure' });
    $loop->poll;
    is $handled, 'FalseFailure', 'it reaches the handler';
};

subtest 'an exception from the handler leaves the driver' => sub {
    my $loop = Linux::Event::Loop->new;
    $loop->set_exception_handler(sub ($error, $) { die "handler: $error" });
    my @timers = (timer($loop, sub ($) { die "broken\n" }), timer($loop, sub { }));
    is exception(sub { $loop->run }), "handler: broken\n", 'it is not handled again';
    $loop->poll;
    is_deeply [map { $_->state } @timers], [qw(expired expired)], 'and the Loop is usable';
};

subtest 'setting, reading and clearing the handler' => sub {
    my $loop = Linux::Event::Loop->new;
    is $loop->exception_handler, undef, 'none at first';
    my $calls   = 0;
    my $handler = sub (@) { $calls++; $loop->set_exception_handler(undef) };
    $loop->set_exception_handler($handler);
    refused sub { $loop->set_exception_handler('name') }, 'must be a coderef';
    is $loop->exception_handler, $handler, 'the one that was set';
    undef $handler;
    $loop->defer(sub { die "first\n" });
    $loop->defer(sub { die "second\n" });
    is exception(sub { $loop->poll }), "second\n", 'a handler may clear itself';
    is $calls,                         1,          'after its one call';
    is $loop->exception_handler,       undef,      'and is gone';
};

done_testing;

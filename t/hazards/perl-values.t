#!/usr/bin/env perl
use v5.36;
use lib 't/lib';

use Local::Loop    qw(timer);
use Local::Sources qw(each_source line_stream listener stream);
use Local::Test    qw(exception in_child read_available unix_pair);
use Test::More;

package Fetching {
    sub TIESCALAR ($class, $code) { bless { code => $code }, $class }
    sub FETCH     ($self)         { $self->{code}->() }
}

package Prefixed {
    use parent -norequire, 'Linux::Event::IO::Sock::Stream';
    use Linux::Event::Framer 'LengthPrefix', bytes => 4, endian => 'big';
    sub on_message (@) { }
}

# What $@, $?, $! and a read-only $_ hold after the code has run.
sub globals_after ($code) {
    for ('constant') {
        local ($@, $?, $!) = ('earlier', 3, 5);
        $code->();
        return { error => $@, status => $?, errno => 0 + $!, topic => $_ };
    }
}

sub keeps_globals ($name, $code, @also) {
    local $Test::Builder::Level = $Test::Builder::Level + 1;
    my %expected = (error => 'earlier', status => 3, topic => 'constant', @also);
    return is_deeply { globals_after($code)->%{ keys %expected } }, \%expected, $name;
}

each_source "the caller's globals are left alone" => sub ($source) {
    my ($loop, $probe, $calls);
    my $end = $source->{end};
    keeps_globals "$source->{name}: construction", sub {
        $loop  = Linux::Event::Loop->new;
        $probe = $source->{start}->($loop, sub (@) { $calls++ });
    };
    keeps_globals 'dispatch',      sub { $loop->run_once(10) until $calls };
    keeps_globals 'introspection', sub { $loop->$_ for qw(why_alive census resources pressure stats) };
    keeps_globals 'ending',        sub { $probe->{object}->$end };
    keeps_globals 'destruction',   sub { delete $probe->{object} }, errno => 5;
    $probe = $source->{start}->($loop, sub { });
    delete $probe->{object};
    keeps_globals "the Loop's destruction", sub { undef $loop }, errno => 5;
};

subtest 'destruction of objects that were never attached' => sub {
    my ($near, $far) = unix_pair();
    my @objects = (timer(undef, sub { }), stream(undef, $near), listener(undef));
    keeps_globals ref $objects[0], sub { shift @objects }, errno => 5 while @objects;
};

subtest 'lengths count bytes as sent' => sub {
    my ($near, $far) = unix_pair();
    my $stream = Prefixed->new(fh => $near);
    utf8::upgrade(my $text = "caf\xe9");
    $stream->send($text);
    is read_available($far), "\0\0\0\4caf\xe9", 'an upgraded string';
    ok utf8::is_utf8($text) && $text eq "caf\xe9", "the caller's scalar is unchanged";
    like exception(sub { $stream->$_("\x{100}") }), qr/byte string/, "$_ refuses wide characters"
        for qw(write send);
};

subtest 'a magical argument is fetched once' => sub {
    my $loop = Linux::Event::Loop->new;
    my ($near, $far) = unix_pair();
    my $stream = line_stream($loop, $near, on_message => sub { });
    my $timer  = timer($loop, sub { }, after => 60);
    my $class  = ref $timer;
    my ($value, $fetches);

    # Each fetch also makes the tables of the core grow.
    tie my $tied, 'Fetching', sub {
        $fetches++;
        timer($loop, sub { }, after => 60) for 1 .. 50;
        $value;
    };
    for my $case (
        [write => 'a', sub { $stream->write($tied) }],
        [send  => 'b', sub { $stream->send($tied) }],
        [
            after => 5,
            sub {
                $class->new(loop => $loop, after => $tied, on_timer => sub { });
            }
        ],
        [
            loop => $loop,
            sub {
                $class->new(loop => $tied, after => 5, on_timer => sub { });
            }
        ],
        [on_timer   => sub { },     sub { $class->new(loop => $loop, after => 5, on_timer => $tied) }],
        [reschedule => 5,           sub { $timer->reschedule(every => $tied) }],
        [data       => 'mine',      sub { $timer->data($tied) }],
        [defer      => sub { },     sub { $loop->defer($tied) }],
        [watch      => fileno $far, sub { $loop->watch(fd => $tied) }],
        [run_once   => 0,           sub { $loop->run_once($tied) }],
        )
    {
        (my $name, $value, my $call) = @$case;
        $fetches = 0;
        $call->();
        is $fetches, 1, $name;
    }
    $stream->write($1) if 'xcx' =~ /(c)/;
    is_deeply [read_available($far), $timer->interval, $timer->data], ["ab\nc", 5, 'mine'],
        'with the right values';
};

subtest 'a fetch that ends the object' => sub {
    my $loop = Linux::Event::Loop->new;
    my ($near,   $far)   = unix_pair();
    my ($stream, $timer) = (stream($loop, $near), timer($loop, sub { }));
    tie my $bytes, 'Fetching', sub { $stream->close; undef $stream; 'late' };
    like exception(sub { $stream->write($bytes) }), qr/stream is closed|object/, 'write is refused';
    tie my $delay, 'Fetching', sub { $timer->cancel; 1 };
    like exception(sub { $timer->reschedule(after => $delay) }), qr/Timer is not active/, 'so is reschedule';
};

subtest 'a first use, which loads modules, leaves $@ alone' => sub {
    for my $use ('$loop->defer_fork',
        'Linux::Event::Kernel::Signal->new(signals => "HUP", on_signal => sub { })')
    {
        my $program = 'use Linux::Event::Kernel::Signal; my $loop = Linux::Event::Loop->new; $@ = "kept";';
        is_deeply [in_child("$program my \$made = $use; print \$@")], [0, 'kept'], $use;
    }
};

subtest "a class's own code may free the constructor's arguments" => sub {
    is_deeply [in_child(<<~'PERL')], [0, 'kept'], 'Timer has kept them';
        my (%options, $word);
        package Fickle {
            use parent 'Linux::Event::Kernel::Timer';
            sub can ($class, $name) { %options = (); $class->SUPER::can($name) }
        }
        %options = (after => 1, on_timer => sub ($) { $word }, data => 'kept');
        print Fickle->new(%options)->data;
        PERL
};

subtest 'a long string belongs to its callback, whatever that does with it' => sub {
    my ($loop,  $near, $far) = (Linux::Event::Loop->new, unix_pair());
    my ($other, $other_far) = unix_pair();
    my (@kept,  @seen, @sent);
    my @uses = (
        sub { push @kept,   \$_[0] },
        sub { push @kept,   \(my $copy = $_[0]) },
        sub { substr $_[0], 0, 100, '' },
        sub { $_[0] = 'short' },
        sub { utf8::upgrade($_[0]) },
        sub { die "on purpose\n" },
        sub { syswrite $other_far, '-' x 30_000; $loop->turn(0); push @kept, \$_[0] },
    );
    stream($loop, $other);
    stream($loop, $near, on_data => sub { push @seen, "$_[1]!"; $uses[$#seen % @uses]->($_[1]) });
    for my $letter ('a' .. 'u') {
        push @sent, $letter x 30_000;
        syswrite $far, $sent[-1];
        exception(sub { $loop->run_once(30_000) });
    }
    ok "@seen" eq join(' ', map { "$_!" } @sent), 'each read is whole';
    is join('', map { $$_ =~ tr/a-z//sr } @kept), 'abghinopu', 'and no later one changes what was kept';
};

subtest 'any kind of sub can be a callback' => sub {
    my ($loop, @seen) = Linux::Event::Loop->new;
    my $note  = sub { push @seen, scalar @_ };
    my @kinds = (
        sub { &$note },
        sub { goto &$note },
        sub { @_ = (1); my $kept = \@_; &$note },
        sub : lvalue { &$note },
        sub { shift; $note->(1) }
    );
    timer($loop, $_) for (@kinds, \&utf8::is_utf8) x 2;
    $loop->run_until_idle;
    is "@seen", join(' ', (1) x 10), 'each got its argument';
    timer($loop, \&never_defined);
    like exception(sub { $loop->poll }), qr/Undefined subroutine &main::never_defined/,
        'one without a body is an exception';
};

done_testing;

#!/usr/bin/env perl
use v5.36;
use lib 't/lib';

use Local::Loop    qw(child_prints guard in_fork ready_pair timer);
use Local::Sources qw(each_source line_stream sources);
use Local::Test    qw(exception unix_pair wait_for);
use Test::More;

my $announce_end;
END { print 'END ' if $announce_end }

sub prove_every_source ($loop) {
    my %called;
    my @probes = map {
        my $name = $_->{name};
        $_->{start}->($loop, sub (@) { $called{$name} = 1 })
    } sources();
    wait_for $loop, sub { keys %called == @probes };
    print 'all work';
}

subtest 'die with frames already read' => sub {
    my $loop = Linux::Event::Loop->new;
    my ($near, $far) = unix_pair();
    my @log;
    line_stream($loop, $near,
        on_message => sub ($, $line) { push @log, $line; die "at a\n" if $line eq 'a' });
    syswrite $far, "a\nb\nc\n";
    is exception(sub { $loop->run }), "at a\n", 'the exception leaves run';
    $loop->run_once(30_000);
    is "@log", 'a b c', 'the next drive delivers the rest, without new input';
};

subtest 'die with events that the kernel will not repeat' => sub {
    for my $mode (qw(edge_triggered oneshot)) {
        my $loop  = Linux::Event::Loop->new;
        my @pairs = map { [ready_pair()] } 1 .. 3;
        my %calls;
        $loop->watch(
            fh    => $_->[0],
            $mode => 1,
            read  => sub ($watch) { $calls{ $watch->fd }++; die "first\n" if keys %calls == 1 }
        ) for @pairs;
        is exception(sub { $loop->run }), "first\n", "$mode: the exception leaves run";
        $loop->run_once(30_000);
        is_deeply [values %calls], [1, 1, 1], 'the next drive delivers the other two';
    }

    my $loop = Linux::Event::Loop->new;
    my ($near, $far) = ready_pair();
    my $writes = 0;
    $loop->watch(
        fh             => $near,
        edge_triggered => 1,
        read           => sub ($) { die "read\n" },
        write          => sub ($) { $writes++ }
    );
    is exception(sub { $loop->run }), "read\n", 'one of two callbacks of an event dies';
    $loop->poll;
    is $writes, 1, 'the next drive calls the other';
};

my %JUMP = (
    last => sub (@) { no warnings 'exiting'; last },          ## no critic (ProhibitNoWarnings)
    next => sub (@) { no warnings 'exiting'; next OUTER },    ## no critic (ProhibitNoWarnings)
    goto => sub (@) { goto OUTSIDE },
);

for my $jump (sort keys %JUMP) {
    each_source "$jump cannot leave a callback" => sub ($source) {
        child_prints sub {
            my $loop  = Linux::Event::Loop->new;
            my $probe = $source->{start}->($loop, $JUMP{$jump});
        OUTER: for (1) {
                print 'exception, ' if exception(sub { $loop->run }) =~ /"$jump\b|label OUTSIDE/;
            }
        OUTSIDE: prove_every_source($loop);
        }, 'exception, all work', $source->{name};
    };
}

each_source 'exit in a callback' => sub ($source) {
    for my $guarded (0, 1) {
        my ($status, $output) = in_fork(sub {
            $announce_end = 1;
            our $global = guard(sub { print 'DESTROY' });
            my $loop = Linux::Event::Loop->new;
            $loop->set_exception_handler(sub (@) { print 'handled ' }) if $guarded;
            my $probe = $source->{start}->($loop, sub (@) { exit 7 });
            $loop->run;
        });
        is "$status $output", (7 << 8) . ' END DESTROY',
            $source->{name} . ($guarded ? ' with a handler' : '');
    }
};

each_source 'a callback cannot drive its own Loop' => sub ($source) {
    my $loop = Linux::Event::Loop->new;
    my $error;
    my $callback = sub (@) {
        $error = exception(sub { $loop->run });
        $loop->defer(sub { $loop->stop });
    };
    my $probe = $source->{start}->($loop, $callback);
    $loop->run;
    like $error, qr/already running/, "$source->{name}: refused, and the outer drive goes on";
};

each_source 'a callback may grow the Perl stack' => sub ($source) {
    child_prints sub {
        my $loop  = Linux::Event::Loop->new;
        my $size  = 200_000;
        my $probe = $source->{start}->(
            $loop,
            sub (@) {
                $loop->stop;
                my @many = map { $_ } (1) x $size;
                @many;
            }
        );
        print 'before ', $loop->run, 'after';
    }, 'before after', $source->{name};
};

subtest 'last cannot leave configure_socket' => sub {
    no warnings 'once';    ## no critic (ProhibitNoWarnings)
    local @Jumpy::ISA              = 'Linux::Event::IO::Sock::Stream';
    local *Jumpy::configure_socket = $JUMP{last};
    my $error;
    $error = exception(sub {
        Jumpy->new(fh => (unix_pair())[0], on_data => sub { });
    }) for 1;
    like $error, qr/"last" outside/, 'it is an exception';
};

done_testing;

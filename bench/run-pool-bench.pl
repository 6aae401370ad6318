#!/usr/bin/env perl
use v5.36;

use FindBin;
use lib "$FindBin::Bin/lib", "$FindBin::Bin/../blib/lib", "$FindBin::Bin/../blib/arch";

use Bench::Harness qw(alternate isolated options ratio report wall_seconds);
use IO::Async::Function;
use IO::Async::Loop::Epoll;
use Linux::Event::Pool;

my $options = options(calls => 10_000, in_flight => [1, 16], workers => 2);
my $work    = sub ($number, $text) { $number + length $text };

# Each subject returns a sub that makes one call, and the Loop that serves it.
my @SUBJECTS = (
    'Pool, callback' => sub () {
        my ($pool, $loop) = pool();
        return (
            sub ($then, @arguments) {
                $pool->call(\@arguments, sub ($error, @result) { $then->($error // @result) });
            },
            $loop
        );
    },
    'Pool, Future' => sub () {
        my ($pool, $loop) = pool();
        return (sub ($then, @arguments) { $pool->call(\@arguments)->on_done($then)->on_fail($then) }, $loop);
    },
    'IO::Async::Function' => sub () {
        my $loop     = IO::Async::Loop::Epoll->new;
        my $function = IO::Async::Function->new(
            code => $work,
            map { ("${_}_workers" => $options->{workers}) } qw(min max)
        );
        $loop->add($function);
        return (
            sub ($then, @arguments) {
                $function->call(args => \@arguments, on_return => $then, on_error => $then);
            },
            $loop
        );
    },
);

sub pool () {
    my $loop = Linux::Event::Loop->new;
    return (Linux::Event::Pool->new(loop => $loop, work => $work, workers => $options->{workers}), $loop);
}

sub serve ($call, $loop, $calls, $in_flight) {
    my ($made, $done) = (0, 0);
    my $next = sub () {
        my ($number, $again) = (++$made, __SUB__);
        $call->(
            sub ($result, @) {
                die "call $number gave $result\n" if $result ne $number + 64;
                ++$done == $calls ? $loop->stop : $made < $calls && $again->();
            },
            $number,
            'x' x 64
        );
    };
    $next->() for 1 .. ($in_flight < $calls ? $in_flight : $calls);
    return $loop->run;
}

sub sample ($subject, $in_flight) {
    my @subject = $subject->();
    serve(@subject, 100, $in_flight);
    return wall_seconds(sub { serve(@subject, $options->{calls}, $in_flight) }) / $options->{calls};
}

sub measure ($in_flight) {
    my %subject = @SUBJECTS;
    my @names   = grep { !ref } @SUBJECTS;
    my $sampler = sub ($name) {
        sub {
            isolated(sub { sample($subject{$name}, $in_flight) });
        }
    };
    my $median = alternate($options->{runs}, map { $_ => $sampler->($_) } @names);
    return {
        title => "calls in flight: $in_flight",
        rows  => [
            map { +{ subject => $_, us => 1e6 * $median->{$_}, cost => ratio($median->@{ $_, $names[-1] }) } }
                @names
        ],
        columns =>
            [[subject => 'subject', '%s'], [us => 'us per call', '%.1f'], [cost => 'relative cost', '%.2f']],
    };
}

report($options, map { measure($_) } $options->{in_flight}->@*);

__END__

=head1 NAME

run-pool-bench.pl - what a Pool call costs beside IO::Async::Function

=head1 SYNOPSIS

    perl bench/run-pool-bench.pl [--calls N] [--in-flight N,N,...] [--workers N] [--runs N] [--json] [--help]

=head1 DESCRIPTION

Each call sends a number and 64 bytes to a worker, and its result is checked. The figure is elapsed time
per call, so it includes the workers' share. IO::Async runs on its epoll loop. The target is a relative
cost of at most 0.5.

The defaults are 10,000 calls, 1 and 16 in flight, 2 workers and 5 runs.

=cut

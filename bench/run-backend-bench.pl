#!/usr/bin/env perl
use v5.36;

use FindBin;
use lib "$FindBin::Bin/lib", "$FindBin::Bin/../blib/lib", "$FindBin::Bin/../blib/arch";

use Bench::Frameworks qw(framework framework_names);
use Bench::Harness    qw(alternate options ratio report);
use Bench::Jobs       qw(echo timer_churn);

sub compare ($name, $workload, $options) {
    my $framework = framework($name);
    my $median    = alternate(
        $options->{runs},
        ours  => sub { $workload->($framework, 'LinuxEvent',        $options)->{cpu} },
        rival => sub { $workload->($framework, $framework->{rival}, $options)->{cpu} },
    );
    return {
        framework => $name,
        rival     => $framework->{rival},
        ours_ns   => $median->{ours} * 1e9,
        rival_ns  => $median->{rival} * 1e9,
        ratio     => ratio($median->@{qw(ours rival)}),
    };
}

sub table ($title, $workload, $options) {
    return {
        title   => $title,
        rows    => [map { compare($_, $workload, $options) } $options->{frameworks}->@*],
        columns => [
            [framework => 'framework'],
            [rival     => 'rival'],
            [ours_ns   => 'our CPU ns/op',   '%.0f'],
            [rival_ns  => 'rival CPU ns/op', '%.0f'],
            [ratio     => 'ours / rival',    '%.2f'],
        ],
    };
}

my $options = options(
    frameworks  => [framework_names()],
    connections => 100,
    messages    => 30_000,
    active      => 10_000,
    seconds     => 0.3,
);
framework($_) for $options->{frameworks}->@*;

report(
    $options,
    table("echo: 64 bytes on each of $options->{connections} connections", \&echo,        $options),
    table("timer churn: make and cancel, beside $options->{active}",       \&timer_churn, $options),
);

__END__

=head1 NAME

run-backend-bench.pl - each framework on our back end, against its fastest other one

=head1 SYNOPSIS

    perl bench/run-backend-bench.pl [--frameworks NAME,...] [--connections N] [--messages N]
        [--active N] [--seconds S] [--runs N] [--json] [--help]

=head1 DESCRIPTION

Build first, with C<perl Makefile.PL && make>. The same framework code runs on
both back ends, each sample in a new process that checks which one it got. The
rival is EV for AnyEvent and Mojo, and IO::Async::Loop::Epoll for IO::Async and
Future::IO.

=over

=item echo

The server's CPU time for one message, through the framework's usual stream
class. The client checks every reply.

=item timer churn

The CPU time to make and cancel a timer, beside others that stay.

=back

=head1 OPTIONS

=over

=item --frameworks NAME,...

Default AnyEvent,IO::Async,Mojo,Future::IO.

=item --connections N, --messages N

Echo connections, and messages in a sample. Default 100 and 30000.

=item --active N, --seconds S

Timers that stay, and the CPU time that a sample of churn lasts. Default 10000 and 0.3.

=item --runs N

Samples for each median. Default 5.

=item --json

Prints JSON in place of the tables.

=back

=cut

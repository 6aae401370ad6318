#!/usr/bin/env perl
use v5.36;

use FindBin;
use lib "$FindBin::Bin/lib", "$FindBin::Bin/../blib/lib", "$FindBin::Bin/../blib/arch";

use Bench::Chart      qw(write_chart);
use Bench::Frameworks qw(framework);
use Bench::Harness    qw(alternate options ratio report);
use Bench::Jobs       qw(echo latency lines stream_churn timer_churn);

my $options = options(
    libraries   => [qw(Linux::Event EV AnyEvent IO::Async Mojo)],
    connections => 100,
    messages    => 30_000,
    pings       => 5_000,
    active      => 10_000,
    seconds     => 0.3,
    chart       => '',
);
my @libraries = $options->{libraries}->@*;
framework($_)->{lines} or die "$_ is not one of the libraries that this compares\n" for @libraries;

# A row for each library, with the job's figures in microseconds.
sub measure ($job) {
    my $median = alternate(
        $options->{runs},
        map {
            my $library = framework($_);
            ($_ => sub { $job->($library, $library->{rival}, $options) })
        } @libraries
    );
    return map {
        my $figures = $median->{$_};
        +{
            library => $_,
            (map { $_ => 1e6 * $figures->{$_} } keys %$figures),
            ratio => ratio($figures->{cpu}, $median->{ $libraries[0] }{cpu})
        }
    } @libraries;
}

sub cpu_table ($title, $job) {
    return {
        title   => $title,
        rows    => [measure($job)],
        columns =>
            [[library => 'library'], [cpu => 'CPU us/op', '%.2f'], [ratio => "/ $libraries[0]", '%.2f']],
    };
}

my @tables = (
    cpu_table("echo: 64 bytes, $options->{connections} connections", \&echo),
    cpu_table('lines: 64 pipelined, a callback for each',            \&lines),
    cpu_table("timers: make and cancel, beside $options->{active}",  \&timer_churn),
    cpu_table('streams: make one on a socket, and close it',         \&stream_churn),
);
my $latency = {
    title   => 'echo latency: one message at a time',
    rows    => [measure(\&latency)],
    columns => [[library => 'library'], [p50 => 'p50 us', '%.1f'], [p99 => 'p99 us', '%.1f']],
};
report($options, @tables, $latency);
write_chart(
    $options->{chart},
    map { [
        "$_->{title} (microseconds of CPU; shorter is better)",
        map { [$_->@{qw(library cpu)}] } $_->{rows}->@*
    ] } @tables[0, 1]
) if $options->{chart};

__END__

=head1 NAME

run-comparison.pl - Linux::Event beside EV, AnyEvent, IO::Async and Mojo

=head1 SYNOPSIS

    perl bench/run-comparison.pl [--libraries NAME,...] [--connections N] [--messages N] [--pings N]
        [--active N] [--seconds S] [--chart FILE] [--runs N] [--json] [--help]

=head1 DESCRIPTION

Build first, with C<perl Makefile.PL && make>. Each library does the same jobs in
its own idiom, on its fastest back end other than ours. EV has no stream class, so
its servers call C<sysread> and C<syswrite>, with no output queue and no error
handling, and its stream is a bare watcher. The other libraries answer all the lines of one read in one write, by hand.

CPU time is the server's alone. The client, in Perl, checks every reply, and its
own time is part of each latency.

=head1 OPTIONS

=over

=item --libraries NAME,...

The first is the base of the ratios. Default Linux::Event,EV,AnyEvent,IO::Async,Mojo.

=item --connections N, --messages N, --pings N

Connections, messages in a sample of echo, and round trips in one of latency.
Default 100, 30000 and 5000.

=item --active N, --seconds S

Timers that stay, and the CPU time that a sample of churn lasts. Default 10000 and 0.3.

=item --chart FILE

Also draws echo and lines, as SVG.

=item --runs N, --json

Samples for each median (default 5), and JSON in place of the tables.

=back

=cut

#!/usr/bin/env perl
use v5.36;

use FindBin;
use lib "$FindBin::Bin/lib", "$FindBin::Bin/../blib/lib", "$FindBin::Bin/../blib/arch";

use Bench::Frameworks qw(framework);
use Bench::Harness    qw(alternate options ratio report);
use Bench::Jobs       qw(paced_latency);

my $options = options(connections => [1, 100], rate => 10_000, seconds => 1);

sub rows ($connections) {
    my %settings = (%$options, connections => $connections);
    my $median   = alternate(
        $options->{runs},
        map {
            my $library = framework($_);
            ($_ => sub { paced_latency($library, $library->{rival}, \%settings) })
        } qw(Linux::Event EV)
    );
    my ($ours, $ev) = $median->@{qw(Linux::Event EV)};
    return map {
        +{
            connections => $connections,
            percentile  => $_,
            ours        => 1e6 * $ours->{$_},
            ev          => 1e6 * $ev->{$_},
            ratio       => ratio($ours->{$_}, $ev->{$_}),
        }
    } qw(p50 p99);
}

report(
    $options,
    {
        title   => "round trip of 64 bytes, $options->{rate} messages a second",
        rows    => [map { rows($_) } $options->{connections}->@*],
        columns => [
            [connections => 'connections', '%d'],
            [percentile  => 'percentile'],
            [ours        => 'Linux::Event us', '%.1f'],
            [ev          => 'EV us',           '%.1f'],
            [ratio       => 'ratio',           '%.2f'],
        ],
    }
);

__END__

=head1 NAME

run-latency-bench.pl - the round trip of an echo at a fixed rate, beside EV

=head1 SYNOPSIS

    perl bench/run-latency-bench.pl [--connections N,...] [--rate N] [--seconds S] [--runs N] [--json]

=head1 DESCRIPTION

Build first, with C<perl Makefile.PL && make>. The client sends on a schedule, to
one connection after another, whether or not earlier replies have come. A round trip
counts from when its message was due, so a stall counts against every message that
it delays. The client never sleeps, and needs a core to itself.

=head1 OPTIONS

=over

=item --connections N,...

Default 1,100.

=item --rate N, --seconds S

Messages a second over all connections, and the length of a sample. Default 10000 and 1.

=item --runs N, --json

Samples for each median (default 5), and JSON in place of the table.

=back

=cut

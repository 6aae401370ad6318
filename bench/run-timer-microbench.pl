#!/usr/bin/env perl
use v5.36;

use FindBin;
use lib "$FindBin::Bin/lib", "$FindBin::Bin/../blib/lib", "$FindBin::Bin/../blib/arch";

use Bench::Harness qw(alternate cpu_seconds isolated options ratio report);
use Linux::Event::Loop;
use POSIX qw(ceil);

my $fired = 0;

package CountedTimer {
    use parent 'Linux::Event::Kernel::Timer';
    sub on_timer ($) { $fired++ }
}

# Deadlines between one and two hours away: spread over the heap, and never due.
sub distant_delays ($count) {
    map { 3600 + rand 3600 } 1 .. $count;
}

sub populate ($loop, $active) {
    map { CountedTimer->new(loop => $loop, after => $_) } distant_delays($active);
}

sub expect ($what, $seen, $wanted) {
    die "$what: expected $wanted, saw $seen\n" if $seen != $wanted;
}

# Each workload returns the CPU seconds that one operation takes.
sub lifecycle ($loop, $active, $operations) {
    populate($loop, $active);
    my @delays  = distant_delays($operations);
    my $seconds = cpu_seconds(sub { CountedTimer->new(loop => $loop, after => $_)->cancel for @delays });
    expect('cancellations', $loop->stats->{timer_cancel_calls}, $operations);
    return $seconds / $operations;
}

sub reschedule ($loop, $active, $operations) {
    my @timers  = populate($loop, $active);
    my @chosen  = map { $timers[rand @timers] } 1 .. $operations;
    my @delays  = distant_delays($operations);
    my $seconds = cpu_seconds(sub { $chosen[$_]->reschedule(after => $delays[$_]) for 0 .. $#chosen });
    expect('reschedules', $loop->stats->{timer_reschedule_calls}, $operations);
    return $seconds / $operations;
}

sub expiration ($loop, $active, $operations) {
    my $cohorts = ceil($operations / $active);
    my $seconds = 0;
    for (1 .. $cohorts) {
        my $deadline = CountedTimer->now;
        CountedTimer->new(loop => $loop, at => $deadline) for 1 .. $active;
        $seconds += cpu_seconds(sub { $loop->run_until_idle });
    }
    expect('callbacks', $fired, $cohorts * $active);
    return $seconds / $fired;
}

sub measure ($title, $workload, $options) {
    my @counts = sort { $a <=> $b } $options->{counts}->@*;
    my $sample = sub ($active) {
        return sub {
            isolated(sub { srand 1; $workload->(Linux::Event::Loop->new, $active, $options->{operations}) });
        };
    };
    my $median = alternate($options->{runs}, map { $_ => $sample->($_) } @counts);
    my @rows   = map {
        +{
            active           => $_,
            ns_per_operation => $median->{$_} * 1e9,
            growth           => ratio($median->{$_}, $median->{ $counts[0] }),
            log_growth       => ratio(log $_,        log $counts[0]),
        }
    } @counts;
    return {
        title   => $title,
        rows    => \@rows,
        columns => [
            [active           => 'active timers', '%d'],
            [ns_per_operation => 'CPU ns/op',     '%.0f'],
            [growth           => 'growth',        '%.2f'],
            [log_growth       => 'log n growth',  '%.2f'],
        ],
    };
}

my $options = options(counts => [1_000, 10_000, 100_000, 1_000_000], operations => 200_000);
die "--counts and --operations take whole numbers\n"
    if grep { $_ != int } $options->{operations}, $options->{counts}->@*;

report(
    $options,
    measure('lifecycle: new, attach and cancel',           \&lifecycle,  $options),
    measure('reschedule: random timer, random deadline',   \&reschedule, $options),
    measure('expiration: one cohort with equal deadlines', \&expiration, $options),
);

__END__

=head1 NAME

run-timer-microbench.pl - what a Timer operation costs as the heap grows

=head1 SYNOPSIS

    perl bench/run-timer-microbench.pl [--counts N,N,...] [--operations N] [--runs N] [--json] [--help]

=head1 DESCRIPTION

Build first, with C<perl Makefile.PL && make>. Each sample runs in a new
process, and checks that the Loop did the work that it was given.

=over

=item lifecycle

Makes, attaches and cancels a Timer beside the active ones.

=item reschedule

Moves a random active Timer to a random deadline.

=item expiration

Delivers Timers that all have one deadline. Their construction is not measured.

=back

C<growth> is the cost of an operation relative to its cost at the smallest
count. C<log n growth> is what an O(log n) operation would show if memory had
no caches. An O(n) operation would grow as the count does.

=head1 OPTIONS

=over

=item --counts N,N,...

Numbers of active Timers. Default 1000,10000,100000,1000000.

=item --operations N

Operations in a sample. Default 200000. Expiration rounds it up to whole cohorts.

=item --runs N

Samples for each median. Default 5.

=item --json

Prints JSON in place of the tables.

=back

=cut

#!/usr/bin/env perl
use v5.36;

use FindBin;
use lib "$FindBin::Bin/lib";

use Bench::Harness qw(alternate options ratio report);
use Bench::Workloads;
use File::Temp   ();
use JSON::PP     ();
use Scalar::Util qw(looks_like_number);

my $FORMAT_VERSION = 1;
my $JSON           = JSON::PP->new->canonical->pretty;

my $options = options(
    workloads => [Bench::Workloads::names()],
    build     => "$FindBin::Bin/..",
    threshold => 0.15,
    scale     => 1,
    map { $_ => '' } qw(record baseline against budgets),
);
my @workloads = $options->{workloads}->@*;

# Runs a workload in a new perl, perhaps under an observer. Returns the three numbers that it prints.
sub run ($build, $name, $count, @observer) {
    -d "$build/blib/arch" or die "$build has no blib: run `perl Makefile.PL && make` there\n";
    local $ENV{PERL_HASH_SEED} = 1;
    my @perl = (
        $^X, map({ "-I$_" } "$build/blib/lib", "$build/blib/arch", "$FindBin::Bin/lib"),
        '-MBench::Workloads'
    );
    open my $child, '-|', @observer, @perl, '-e', 'Bench::Workloads::main(@ARGV)', $name, $count,
        @observer ? 0 : 1
        or die "cannot run @{[ $observer[0] // $^X ]}: $!\n";
    my @numbers = split ' ', readline($child) // '';
    close $child or die "the workload $name failed\n";
    return @numbers;
}

sub timed ($build, $name) {
    my (undef, $seconds, $yardstick) = run($build, $name, $options->{scale} * Bench::Workloads::count($name));
    return { ns => 1e9 * $seconds, relative => $seconds / $yardstick };
}

# The difference between a long run and a short one leaves start-up out.
sub per_operation ($name, $pattern, @observer) {
    my ($short, $long) = map {
        my $log          = File::Temp->new;
        my ($operations) = run($options->{build}, $name, $_, map { s/LOG/$log/r } @observer);
        my ($total)      = join('', readline $log) =~ $pattern or die "$observer[0] gave no total\n";
        [$operations, $total =~ tr/,//dr];
    } 128, 640;
    return ($long->[1] - $short->[1]) / ($long->[0] - $short->[0]);
}

sub json_complaint ($text, $error) {
    my ($reason, $offset) = $error =~ /\A(.*?),? at character offset (\d+)/s or return $error =~ s/\s+\z//r;
    my $before = substr $text, 0, $offset;
    return sprintf 'bad JSON at line %d, column %d: %s', 1 + $before =~ tr/\n//,
        $offset - rindex($before, "\n"), $reason;
}

sub read_figures ($path, @needed) {
    open my $file, '<', $path or die "$path: $!\n";
    my $text  = join('', readline $file) =~ s/\A\xEF\xBB\xBF//r;
    my $wrong = "$path is not a file of the regression gate";
    die "$wrong: it is in UTF-16; save it as UTF-8\n" if $text =~ /\A(?:\xFF\xFE|\xFE\xFF)/;
    my $stored;
    eval { $stored = $JSON->decode($text); 1 } or die "$wrong: ", json_complaint($text, $@), "\n";
    die "$wrong: it is not a JSON object\n"        if ref $stored ne 'HASH';
    die qq{$wrong: it has no "workloads" object\n} if ref $stored->{workloads} ne 'HASH';
    die qq{$wrong: it has no "version"\n}          if !defined $stored->{version};
    die "$path has format version $stored->{version}, and this program reads $FORMAT_VERSION\n"
        if $stored->{version} ne $FORMAT_VERSION;

    # A file may be older than a workload. One that has none of them would check nothing.
    my @stored = grep { exists $stored->{workloads}{$_} } @workloads;
    for my $name (@stored ? @stored : @workloads) {
        my $figures = ref $stored->{workloads}{$name} eq 'HASH' ? $stored->{workloads}{$name} : {};
        looks_like_number($figures->{$_}) or die "$path has no $_ for $name\n" for @needed;
    }
    return $stored->{workloads};
}

# Renamed into place, so that a failed run leaves an earlier baseline whole.
sub write_figures ($path, $figures) {
    open my $file, '>', "$path.new" or die "$path.new: $!\n";
    print {$file} $JSON->encode({ version => $FORMAT_VERSION, workloads => $figures });
    close $file and rename "$path.new", $path or die "$path: $!\n";
}

sub each_workload ($code) {
    return map {
        printf STDERR "[%d/%d] %s\n", $_ + 1, scalar @workloads, $workloads[$_];
        $code->($workloads[$_]);
    } keys @workloads;
}

sub check_budgets () {
    my $budgets = read_figures($options->{budgets}, qw(allocations system_calls));
    my @rows    = each_workload(sub ($name) {
        my %found = (
            system_calls =>
                per_operation($name, qr/^\s*(\d+) total$/m, qw(strace -f -c -U), 'calls,name', qw(-o LOG)),
            allocations => per_operation(
                $name,
                qr/total heap usage: ([\d,]+) allocs/,
                qw(valgrind --log-file=LOG --undef-value-errors=no --read-inline-info=no --keep-stacktraces=none)
            ),
        );
        return map {
            my $budget = $budgets->{$name} && $budgets->{$name}{$_};
            +{
                workload => $name,
                count    => $_,
                found    => $found{$_},
                budget   => $budget,
                verdict  => !defined $budget ? 'new' : $found{$_} > $budget ? 'OVER' : 'ok'
            };
        } sort keys %found;
    });
    my @columns = (
        [workload => 'workload'],
        [count    => 'per operation'],
        [found    => 'found',  '%.2f'],
        [budget   => 'budget', '%.2f'],
        [verdict  => '']
    );
    return { title => 'Counts', columns => \@columns, rows => \@rows };
}

sub check_times () {
    my ($baseline, %figures) = $options->{baseline} && read_figures($options->{baseline}, qw(relative ns));
    my @rows = each_workload(sub ($name) {
        my $median = alternate(
            $options->{runs},
            map {
                my $build = $options->{$_};
                ($_ => sub { timed($build, $name) })
            } grep {
                $options->{$_} && ($_ eq 'build' || Bench::Workloads::can_run_on($name, $options->{$_}))
            } qw(build against)
        );
        my ($new, $old) =
            ($figures{$name} = $median->{build}, $median->{against} // ($baseline && $baseline->{$name}));
        my $key   = $options->{against} ? 'ns'                              : 'relative';
        my $ratio = $old                ? ratio($new->{$key}, $old->{$key}) : undef;
        return {
            workload => $name,
            ns       => $new->{ns},
            old_ns   => $old ? $old->{ns} : undef,
            ratio    => $ratio,
            verdict  => !$ratio ? ($baseline || $options->{against} ? 'new' : '')
            : $ratio > 1 + $options->{threshold} ? 'OVER'
            :                                      'ok',
        };
    });
    write_figures($options->{record}, \%figures) if $options->{record};
    my @columns = (
        [workload => 'workload'],
        [ns       => 'CPU ns/op', '%.0f'],
        [old_ns   => 'before',    '%.0f'],
        [ratio    => 'ratio',     '%.2f'],
        [verdict  => '']
    );
    return { title => 'Times', columns => \@columns, rows => \@rows };
}

local $SIG{__DIE__} = sub ($message) { return if $^S // 1; print STDERR $message; exit 2 };
die "--baseline, --against and --budgets are three modes: choose one\n"
    if 1 < grep { $options->{$_} } qw(baseline against budgets);
die "--record stores times, which --budgets does not take\n" if $options->{record} && $options->{budgets};
Bench::Workloads::count($_) for @workloads;

my $table = $options->{budgets} ? check_budgets() : check_times();
report($options, $table);
exit(grep({ $_->{verdict} eq 'OVER' } $table->{rows}->@*) ? 1 : 0);

__END__

=head1 NAME

run-performance-regression.pl - fail if a build has become slower

=head1 SYNOPSIS

    perl bench/run-performance-regression.pl --record FILE      # store a baseline
    perl bench/run-performance-regression.pl --baseline FILE    # compare with it
    perl bench/run-performance-regression.pl --against DIR      # compare with another built checkout
    perl bench/run-performance-regression.pl --budgets bench/budgets.json

    [--build DIR] [--workloads NAME,...] [--threshold FRACTION] [--scale FACTOR] [--runs N] [--json]

=head1 DESCRIPTION

The workloads are timer-churn, timer-expire, watch-register, watch-dispatch,
stream-lifecycle, raw-throughput, framed-throughput, await-resume, await-lines, http and
connect-accept; the two with C<await> need Future::AsyncAwait. One that a stored file or
the other build lacks is measured, and marked C<new>. Progress goes to standard error. The exit status is 0, or 1 if a figure is over its limit,
or 2 if the program could not do its work.

=over

=item --against DIR

The most exact mode: the two builds run in turns, and their medians are compared.

=item --record FILE, --baseline FILE

A machine's speed drifts, so each sample also times a loop of plain Perl, and the
ratio is between times relative to that. Keep a baseline for one machine and Perl.

=item --budgets FILE

Counts system calls (with strace) and allocations (with valgrind) for each
operation, which do not depend on the machine's load. CI runs this mode. The counts
include the workload's own client.

=item --build DIR

The built checkout under test. Default: this one.

=item --threshold FRACTION

How much slower a workload may be. Default 0.15.

=item --scale FACTOR, --runs N

The length of a sample (default 1), and the samples for each median (default 5).

=back

=head1 FILE FORMAT

A JSON object. C<version> is 1, and C<workloads> maps each name to an object. In a
baseline that has C<ns> and C<relative>; in budgets, C<system_calls> and C<allocations>.

=cut

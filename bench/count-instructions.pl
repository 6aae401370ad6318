#!/usr/bin/env perl
use v5.36;

use FindBin;
use lib "$FindBin::Bin/lib", "$FindBin::Bin/../blib/lib", "$FindBin::Bin/../blib/arch";

use Bench::Counted qw(workload_names);
use Bench::Harness qw(options report);
use File::Temp     qw(tempdir);

sub instructions_in ($file) {
    open my $dump, '<', $file or die "callgrind wrote no $file\n";
    my ($total) = map { /\Atotals: (\d+)/ } readline $dump;
    close $dump;
    return $total;
}

my $options = options(workloads => [workload_names()], operations => 10_000);
my @names   = $options->{workloads}->@*;
my $folder  = tempdir(CLEANUP => 1);

# The child calls getppid before and after each workload, so every second dump is one workload.
local @ENV{qw(PERL_HASH_SEED LD_BIND_NOW)} = (1, 1);
my @callgrind =
    (qw(valgrind --quiet --tool=callgrind --dump-before=getppid), "--callgrind-out-file=$folder/dump");
my @perl = ($^X, (map { "-I$_" } @INC), '-MBench::Counted', '-e', 'Bench::Counted::run(@ARGV)');
system(@callgrind, @perl, $options->{operations}, @names) == 0 or die "the run under valgrind failed\n";

my @rows = map { {
    workload => $names[$_],
    count    => instructions_in("$folder/dump." . (2 * $_ + 2)) / $options->{operations}
} } keys @names;
report(
    $options,
    {
        title   => 'instructions in user space',
        rows    => \@rows,
        columns => [[workload => 'workload'], [count => 'per operation', '%.0f']]
    }
);

__END__

=head1 NAME

count-instructions.pl - instructions per operation, by callgrind

=head1 SYNOPSIS

    perl bench/count-instructions.pl [--workloads NAME,...] [--operations N] [--json] [--help]

=head1 DESCRIPTION

Counts the instructions that one operation takes in user space, those of its Perl callback
included. A busy machine does not change the count, so it suits small changes. It shows
neither the kernel's work nor cache misses. It needs C<valgrind>.

=head1 OPTIONS

=over

=item --workloads NAME,...

Default timer-churn,timer-move,timer-fire,watch-dispatch,watch-churn,echo,lines,await,
await-lines,bulk,udp. The two with C<await> need Future::AsyncAwait.

=item --operations N

Of each workload. Default 10000.

=back

=cut

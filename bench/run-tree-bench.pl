#!/usr/bin/env perl
use v5.36;

use FindBin;
use lib "$FindBin::Bin/lib", "$FindBin::Bin/../blib/lib", "$FindBin::Bin/../blib/arch";

use Bench::Harness qw(alternate cpu_seconds isolated options ratio report);
use File::Temp     qw(tempdir);
use List::Util     qw(max);
use Linux::Event::Kernel::Inotify;
use Linux::Event::Kernel::Timer;

sub now () { Linux::Event::Kernel::Timer->now }

# Each folder has ten below it.
sub make_tree ($count) {
    my @paths = tempdir(CLEANUP => 1);
    for my $number (1 .. $count - 1) {
        push @paths, $paths[($number - 1) / 10] . "/$number";
        mkdir $paths[-1] or die "$paths[-1]: $!\n";
    }
    return $paths[0];
}

sub sample ($root, $count) {
    my $loop    = Linux::Event::Loop->new;
    my $inotify = Linux::Event::Kernel::Inotify->new(loop => $loop);
    my ($ticks, $longest, $previous) = (0, 0, now());
    my $tick =
        sub (@) { ($ticks, $longest, $previous) = ($ticks + 1, max($longest, now() - $previous), now()) };
    Linux::Event::Kernel::Timer->new(loop => $loop, every => 0.001, on_timer => $tick);
    my $seconds = cpu_seconds(sub {
        $inotify->watch(
            $root,
            recursive => 1,
            on_create => sub ($) { },
            on_ready  => sub ($) { $tick->(); $loop->stop }
        );
        $loop->run;
    });
    open my $listing, '<', '/proc/self/fdinfo/' . $inotify->fd or die "fdinfo: $!\n";
    my $watches = grep { /\Ainotify wd:/ } readline $listing;
    die "$watches kernel watches for $count folders\n" if $watches != $count;
    return { us => 1e6 * $seconds / $count, ticks => $ticks - 1, gap => 1e3 * $longest };
}

sub sampler ($count) {
    my $root = make_tree($count);
    return sub {
        isolated(sub { sample($root, $count) });
    };
}

my $options = options(counts => [1_000, 10_000]);
my @counts  = sort { $a <=> $b } map { int } $options->{counts}->@*;
my $median  = alternate($options->{runs}, map { $_ => sampler($_) } @counts);
report(
    $options,
    {
        title => 'a recursive watch, until on_ready',
        rows  => [
            map {
                +{
                    folders => $_,
                    $median->{$_}->%*, growth => ratio($median->{$_}{us}, $median->{ $counts[0] }{us})
                }
            } @counts
        ],
        columns => [
            [folders => 'folders',           '%d'],
            [us      => 'CPU us per folder', '%.1f'],
            [growth  => 'growth',            '%.2f'],
            [ticks   => 'Timer calls',       '%d'],
            [gap     => 'longest gap, ms',   '%.1f'],
        ],
    }
);

__END__

=head1 NAME

run-tree-bench.pl - what a recursive watch costs as the tree grows

=head1 SYNOPSIS

    perl bench/run-tree-bench.pl [--counts N,N,...] [--runs N] [--json] [--help]

=head1 DESCRIPTION

Watches trees of 1,000 and 10,000 folders, and checks that each folder got its kernel watch. C<growth> is the
cost of a folder relative to its cost in the smallest tree, so 1 is linear. A Timer is due every millisecond
meanwhile, and the longest gap between its calls shows how long the scan holds the Loop.

=cut

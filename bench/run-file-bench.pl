#!/usr/bin/env perl
use v5.36;

use FindBin;
use lib "$FindBin::Bin/lib", "$FindBin::Bin/../blib/lib", "$FindBin::Bin/../blib/arch";

use Bench::Harness qw(alternate cpu_seconds isolated options ratio report wall_seconds);
use File::Temp     ();

my $options = options(calls => 50_000, in_flight => [1, 64]);
my ($BLOCK, $BLOCKS) = (4096, 256);

my $temporary = File::Temp->new;
my $path      = $temporary->filename;
print {$temporary} 'x' x ($BLOCK * $BLOCKS - 1);
close $temporary or die "$path: $!\n";
open my $handle, '<', $path or die "$path: $!\n";
my $SIZE = -s $handle;

# Each workload says where call number N reads. A short read is one that the page cache cannot finish alone.
my @WORKLOADS = (
    stat                      => undef,
    '4 KiB read, from cache'  => sub ($number) { $number % ($BLOCKS - 1) * $BLOCK },
    '4 KiB read, on a thread' => sub ($) { ($BLOCKS - 1) * $BLOCK },
);

# Each subject takes the workload and what follows a call. It returns how to make a call, and how to run.
# A subject loads in its own process, since IO::AIO cannot be used after a fork.
my %SUBJECT = (
    'Linux::Event::File' => sub ($offset_of, $then) {
        require Linux::Event::File;
        my $files   = Linux::Event::File->new(loop => my $loop = Linux::Event::Loop->new);
        my $on_stat = sub ($error, @fields) { $then->($fields[7] == $SIZE) };
        my $on_read = sub ($error, $bytes) { $then->(length $bytes >= $BLOCK - 1) };
        return (
            $offset_of
            ? sub ($number) { $files->read_at($handle, $offset_of->($number), $BLOCK, $on_read) }
            : sub ($) { $files->stat($path, $on_stat) },
            sub () { $loop->run_until_idle }
        );
    },
    'IO::AIO on EV' => sub ($offset_of, $then) {
        require EV;
        require IO::AIO;
        my $on_stat = sub (@) { my @fields = stat _; $then->($fields[7] == $SIZE) };
        my $read    = sub ($number) {
            my $bytes = '';
            IO::AIO::aio_read($handle, $offset_of->($number), $BLOCK, $bytes, 0,
                sub ($) { $then->(length $bytes >= $BLOCK - 1) });
        };
        my $run = sub () {
            my $watcher = EV::io(IO::AIO::poll_fileno(), EV::READ(), \&IO::AIO::poll_cb);
            EV::run(EV::RUN_ONCE()) while IO::AIO::nreqs();
        };
        return ($offset_of ? $read : sub ($) { IO::AIO::aio_stat($path, $on_stat) }, $run);
    },
);
my @NAMES = ('Linux::Event::File', 'IO::AIO on EV');

sub sample ($name, $offset_of, $in_flight) {
    my ($made, $done, $calls, $call, $run);
    my $then = sub ($is_right) {
        die "$name gave a wrong result\n" if !$is_right;
        $done++;
        $call->(++$made) if $made < $calls;
    };
    ($call, $run) = $SUBJECT{$name}->($offset_of, $then);
    my $serve = sub ($count) {
        ($made, $done, $calls) = (0, 0, $count);
        $call->(++$made) while $made < $in_flight && $made < $calls;
        $run->();
        die "$name finished $done of $calls calls\n" if $done != $calls;
    };
    $serve->(200);
    my $wall;
    my $cpu = cpu_seconds(sub {
        $wall = wall_seconds(sub { $serve->($options->{calls}) });
    });
    return { wall => 1e6 * $wall / $options->{calls}, cpu => 1e6 * $cpu / $options->{calls} };
}

sub measure ($workload, $offset_of, $in_flight) {
    my $sampler = sub ($name) {
        sub {
            isolated(sub { sample($name, $offset_of, $in_flight) });
        }
    };
    my ($ours, $theirs) = alternate($options->{runs}, map { $_ => $sampler->($_) } @NAMES)->@{@NAMES};
    return {
        workload  => $workload,
        in_flight => $in_flight,
        ours      => $ours->{wall},
        theirs    => $theirs->{wall},
        map { $_ => ratio($ours->{$_}, $theirs->{$_}) } qw(wall cpu),
    };
}

my @rows;
while (my ($workload, $offset_of) = splice @WORKLOADS, 0, 2) {
    push @rows, map { measure($workload, $offset_of, $_) } $options->{in_flight}->@*;
}
report(
    $options,
    {
        title   => 'Linux::Event::File beside IO::AIO',
        rows    => \@rows,
        columns => [
            [workload  => 'workload',         '%s'],
            [in_flight => 'in flight',        '%d'],
            [ours      => 'File, us',         '%.1f'],
            [theirs    => 'IO::AIO, us',      '%.1f'],
            [wall      => 'relative elapsed', '%.2f'],
            [cpu       => 'relative CPU',     '%.2f'],
        ],
    }
);

__END__

=head1 NAME

run-file-bench.pl - what a stat and a 4 KiB read cost beside IO::AIO

=head1 SYNOPSIS

    perl bench/run-file-bench.pl [--calls N] [--in-flight N,N,...] [--runs N] [--json] [--help]

=head1 DESCRIPTION

Each call has a callback that checks the result and makes the next call. IO::AIO runs on EV, with its
default number of threads. CPU time includes that of the threads. The target is a relative cost of at
most 1.0.

File reads from the page cache without a thread where the file system allows it. The third workload
reads the file's last block, which is one byte short, and so always takes a thread.

The defaults are 50,000 calls, 1 and 64 in flight, and 5 runs.

=cut

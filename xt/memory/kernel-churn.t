use v5.36;

use File::Temp ();
use Test::More;

use lib 't/lib';
use Local::Test  qw(fd_count wait_for);
use Local::Usage qw(memory_kib);

use Linux::Event::File;
use Linux::Event::Kernel::Inotify;
use Linux::Event::Kernel::Process;

my $loop = Linux::Event::Loop->new;

# Ten rounds, of which the first fills the tables.
sub stays_level ($round) {
    $round->();
    my ($descriptors, $kib) = (fd_count(), memory_kib($$, 'VmRSS'));
    $round->() for 2 .. 10;
    is fd_count(), $descriptors, 'descriptors are level';
    my $growth = memory_kib($$, 'VmRSS') - $kib;
    cmp_ok $growth, '<', 256, "memory is level: $growth KiB more";
}

subtest '2,000 spawns' => sub {
    my ($exits, $output) = (0, 0);
    my @options = (
        command   => ['cat'],
        stdin     => 'pipe',
        stdout    => 'pipe',
        on_stdout => sub ($, $bytes) { $output += length $bytes },
        on_exit   => sub ($) { $exits++ },
    );
    stays_level sub {
        for (1 .. 20) {
            for my $process (map { Linux::Event::Kernel::Process->spawn(loop => $loop, @options) } 1 .. 10) {
                $process->write_stdin('x');
                $process->close_stdin;
            }
            wait_for $loop, sub { !$loop->alive };
        }
    };
    is_deeply [$exits, $output, wait], [2000, 2000, -1], 'all answered, and none is left a zombie';
};

subtest '500 children on terminals' => sub {
    my $lines   = 0;
    my @options = (
        command        => [qw(echo line)],
        pty            => {},
        on_stdout_line => sub (@) { $lines++ },
        on_exit        => sub ($) { }
    );
    stays_level sub {
        for (1 .. 5) {
            Linux::Event::Kernel::Process->spawn(loop => $loop, @options) for 1 .. 10;
            wait_for $loop, sub { !$loop->alive };
        }
    };
    is $lines, 500, 'all answered';
};

subtest '40,000 file operations, each with a File of its own, and as many cancelled' => sub {
    my ($file, $results) = (File::Temp->new, 0);
    my @calls = (
        [stat      => "$file"],
        [read_file => "$file.none"],
        [open      => "$file", '<'],
        [write_at  => $file,   0, 'x']
    );
    stays_level sub {
        for (1 .. 100) {
            for my $call ((@calls) x 10) {
                my ($files, $method, @arguments) = (Linux::Event::File->new(loop => $loop), @$call);
                $files->$method(@arguments, timeout => 3600, \&fail)->cancel;
                $files->$method(@arguments, sub (@) { $results++ });
            }
            $loop->run_until_idle;
        }

        # A cancelled call may still be on its thread, with a descriptor.
        wait_for $loop, sub {
            1 == grep { (readlink($_) // '') eq $file } glob '/proc/self/fd/*';
        };
    };
    is_deeply [$results, $loop->count], [40_000, 0], 'all finished, and no File is left';
};

subtest '100,000 inotify records' => sub {
    my ($directory, $records) = (File::Temp->newdir, 0);
    my $inotify = Linux::Event::Kernel::Inotify->new(loop => $loop);
    $inotify->watch(
        "$directory",
        map {
            $_ => sub ($) { $records++ }
        } qw(on_create on_delete)
    );
    stays_level sub {
        for (1 .. 10) {
            my $expected = $records + 1000;
            symlink 'x', "$directory/$_" and unlink "$directory/$_" or die "$directory: $!" for 1 .. 500;
            wait_for $loop, sub { $records == $expected };
        }
    };
    is $records, 100_000, 'all arrived';
    $inotify->close;
};

done_testing;

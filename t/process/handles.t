use v5.36;
use lib 't/lib';

use Local::Processes qw(await perl_child);
use Local::Test      qw(fd_count read_available refused unix_pair);
use Test::More;

my $loop = Linux::Event::Loop->new;

my $WRITE_NUMBERS = 'for (@ARGV) { open my $fh, ">&=", $_ or die "$_: $!"; syswrite $fh, $_ }';

subtest 'each handle arrives under its number, even if that is the number of another' => sub {
    my @pairs   = map { [unix_pair] } 1 .. 4;
    my @numbers = ((map { fileno $pairs[$_][0] } 1, 2, 0), 200);
    my %handles = map { $numbers[$_] => $pairs[$_][0] } keys @pairs;
    await $loop, perl_child($loop, '1');
    my $before = fd_count;
    await $loop, perl_child($loop, $WRITE_NUMBERS, handles => \%handles, arguments => \@numbers);
    is_deeply [map { read_available($_->[1]) } @pairs], \@numbers, 'in a rotation';
    is fd_count, $before, 'ours stay open, and no copy is left';
};

subtest 'the numbers that our own pipes have are free for the child' => sub {
    my ($near, $far) = unix_pair;
    my @numbers = 3 .. 30;
    my $process = perl_child(
        $loop, "$WRITE_NUMBERS; print 'out'",
        stdin     => 'pipe',
        handles   => { map { $_ => $near } @numbers },
        arguments => \@numbers
    );
    is_deeply [await($loop, $process)->{out}, read_available($far)], ['out', join '', @numbers], 'all work';
};

subtest 'the child has a handle under no other number' => sub {
    my ($near, $far) = do { local $^F = 1000; unix_pair };
    my $process = perl_child(
        $loop, 'print join " ", map { -S "/proc/self/fd/$_" ? "open" : "closed" } @ARGV',
        handles   => { 100 => $near },
        arguments => [100, fileno $near]
    );
    is await($loop, $process)->{out}, 'open closed', 'though the original would survive exec';
};

subtest 'bad handles are refused' => sub {
    my ($near, $far) = unix_pair;
    refused sub { perl_child($loop, '1', handles => [$near]) }, 'handles must be a hash reference';
    refused sub { perl_child($loop, '1', handles => { $_ => $near }) }, 'must be numbers from 3 to'
        for 2, -1, 'x', '03', 2**40;
    refused sub { perl_child($loop, '1', handles => { 3 => $_ }) }, 'for 3 must be a filehandle'
        for undef, 'pipe', [];
    my $process = perl_child(undef, '1', handles => { 3 => $near });
    close $near;
    refused sub { $loop->add($process) }, 'the handle for descriptor 3 has been closed';
};

done_testing;

use v5.36;
use lib 't/lib';

use Cwd        qw(realpath);
use Errno      qw(EBADF EEXIST ENOENT);
use Fcntl      qw(FD_CLOEXEC F_GETFD O_CREAT O_EXCL O_WRONLY);
use File::Temp ();
use Linux::Event::File;
use Local::Files   qw(error_of result_of slurp spew);
use Local::Sockets qw(error_is);
use Local::Test    qw(fd_count refused wait_for);
use Test::More;

my $loop   = Linux::Event::Loop->new;
my $files  = Linux::Event::File->new(loop => $loop);
my $folder = File::Temp->newdir;
my $path   = realpath($folder) . '/file';

sub handle ($mode, $content = '', $name = $path) { result_of($files, open => spew($name, $content), $mode) }

subtest 'open gives an ordinary handle' => sub {
    my %after_print = ('>' => 'x', '>>' => 'oldx', '+<' => 'xld', '+>' => 'x', '+>>' => 'oldx');
    for my $mode (sort keys %after_print) {
        my $handle = handle($mode, 'old');
        print {$handle} 'x';
        close $handle;
        is slurp($path), $after_print{$mode}, $mode;
    }
    my $handle = handle('<', "one\ntwo\n");
    is readline($handle), "one\n", '<';
    ok fcntl($handle, F_GETFD, 0) & FD_CLOEXEC, 'close-on-exec';

    my @exclusive = (open => "$path.new", O_WRONLY | O_CREAT | O_EXCL, permissions => oct 600);
    is + (stat result_of($files, @exclusive))[2] & oct 777, oct 600, 'flags and permissions';
    error_is error_of($files, @exclusive), 'file/open', errno => EEXIST, path => "$path.new";
    error_is error_of($files, open => "$path.none", '<'), 'file/open', errno => ENOENT;
    refused sub { $files->open($path, $_, \&fail) }, 'mode must be <, >' for undef, 'r', '-|', -1;
};

subtest 'read_at and write_at' => sub {
    my $handle = handle('+<', my $content = join '', map { sprintf '%07d ', $_ } 1 .. 40_000);
    for my $range ([0, 8], [9, 4096], [5, 300_000], [319_990, 100], [400_000, 1], [3, 0], [0, 2**30]) {
        my $expected = $range->[0] > length $content ? '' : substr $content, $range->[0], $range->[1];
        ok result_of($files, read_at => $handle, @$range) eq $expected, "offset and length @$range";
    }
    result_of($files, write_at => $handle, 2**32, 'far');
    is result_of($files, read_at => $handle, 2**32 - 1, 9), "\0far", 'beyond 4 GiB';
    is sysseek($handle, 0, 1) + 0,                          0,       'the position stays';
};

subtest 'operations on one handle keep their order' => sub {
    my ($handle, @seen) = handle('+<', '0000');
    for my $number (1000 .. 1299) {
        $files->write_at($handle, 0, $number, sub ($) { push @seen, 'written' });
        $files->read_at($handle, 0, 4, sub ($, $bytes) { push @seen, $bytes });
        $loop->run_once(0) if $number % 7 == 0;
    }
    wait_for $loop, sub { @seen == 600 };
    is_deeply \@seen, [map { ('written', $_) } 1000 .. 1299], 'and so do their callbacks';

    print {$handle} 'ab';
    $files->append($handle, 'end', sub ($) { });
    result_of($files, sync => $handle);
    is slurp($path), 'ab99end', 'what was printed comes first, and append needs no special mode';
};

subtest 'a handle may be closed, and its number used again' => sub {
    my ($before, $done) = (fd_count, 0);
    my @numbers;
    for my $name (qw(a b)) {
        open my $handle, '>>', "$path.$name" or die "open: $!";
        push @numbers, fileno $handle;
        $files->append($handle, "$name$_\n", sub ($error) { $done++ if !$error }) for 1 .. 3000;
        close $handle;
    }
    is $numbers[0], $numbers[1], 'the same number';
    cmp_ok fd_count, '<=', $before + 6, 'a long queue takes few descriptors';
    wait_for $loop, sub { $done == 6000 };
    for my $name (qw(a b)) {
        ok slurp("$path.$name") eq join('', map { "$name$_\n" } 1 .. 3000), "$name has its own lines";
    }
    is fd_count, $before, 'none is left';
};

subtest 'a cancelled open leaves no descriptor' => sub {
    my ($before, @operations) = fd_count;
    my $cancel_all = sub (@) { $_->cancel for splice @operations };
    push @operations, $files->open($path, '<', $cancel_all) for 1 .. 50;
    $loop->run_until_idle;
    ok wait_for($loop, sub { fd_count == $before }), 'whether it was queued, running or done';
};

subtest 'failures and refusals' => sub {
    my $reader = handle('<');
    error_is error_of($files, append => $reader, 'x'), 'file/append',
        errno => EBADF,
        path  => $path;
    error_is error_of($files, read_at => handle('>'), 0, 1), 'file/read_at', errno => EBADF;
    refused sub { $files->write_at(handle('>>'), 0, 'x', \&fail) }, 'the handle is open for appending';
    refused sub { $files->read_at($reader, -1, 1,         \&fail) }, 'offset must be an integer';
    refused sub { $files->read_at($reader, 0,  2**30 + 1, \&fail) }, 'length must be at most max_size';
    open my $in_memory, '<', \'text' or die "open: $!";
    close $reader;
    refused sub { $files->sync($_, \&fail) }, 'the handle must be a filehandle'
        for undef, $path, $reader, $in_memory;
    is $loop->alive, 0, 'no operation is left';
};

done_testing;

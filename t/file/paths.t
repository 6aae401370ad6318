use v5.36;
use lib 't/lib';

use Cwd        qw(getcwd);
use Errno      qw(EEXIST EFBIG EISDIR ELOOP ENODEV ENOENT ENOTEMPTY);
use File::Temp ();
use Linux::Event::File;
use Local::Files   qw(error_of names_in result_of slurp spew);
use Local::Sockets qw(error_is);
use Local::Test    qw(refused run_perl wait_for);
use POSIX          ();
use Test::More;

my $loop  = Linux::Event::Loop->new;
my $files = Linux::Event::File->new(loop => $loop);
my $top   = File::Temp->newdir;
umask oct 22;

sub mode_of ($path) { sprintf '%o', (stat $path)[2] & oct 7777 }

subtest 'read_file gives every byte' => sub {
    for my $size (0, 1, 65536, 1_000_003) {
        my $bytes = substr pack('C*', 0 .. 250) x 4000, 0, $size;
        ok result_of($files, read_file => spew("$top/read", $bytes)) eq $bytes, "of $size";
    }
    is result_of($files, read_file => "/proc/$$/cmdline"), slurp("/proc/$$/cmdline"),
        'and of a file with no size';
    error_is error_of($files, read_file => "$top/none"), 'file/read_file',
        errno => ENOENT,
        path  => "$top/none";
    error_is error_of($files, read_file => $top), 'file/read_file', errno => EISDIR;
};

subtest 'read_file stops at max_size' => sub {
    my $path = spew("$top/five", '12345');
    is result_of($files, read_file => $path, max_size => 5), '12345', 'which may be reached';
    error_is error_of($files, read_file => $_, max_size => 4), 'file/read_file',
        errno => EFBIG,
        limit => 4
        for $path,
        '/dev/zero';
    error_is error_of(Linux::Event::File->new(loop => $loop, max_size => 3), read_file => $path),
        'file/read_file', limit => 3;
    truncate $path, 2**30 + 1 or die "truncate: $!";
    like error_of($files, read_file => $path), qr/larger than max_size, 1073741824 bytes.* for \Q$path/,
        '1 GiB';
};

subtest 'write_file replaces the file, and keeps its mode and owner' => sub {
    my $folder = File::Temp->newdir;
    is_deeply [result_of($files, write_file => "$folder/a", 'old')], [], 'no result';
    result_of($files, write_file => "$folder/b", '', permissions => oct 600);
    is_deeply [map { mode_of "$folder/$_" } qw(a b)], [644, 600], 'a new file has the permissions';

    chown 1234, 5678, "$folder/a" if $> == 0;
    chmod oct 4751, "$folder/a";
    my @owner = (stat "$folder/a")[4, 5];
    open my $reader, '<', "$folder/a" or die "open: $!";
    result_of($files, write_file => "$folder/a", 'new', permissions => oct 600);
    is_deeply [slurp("$folder/a"), scalar readline $reader], [qw(new old)], 'a reader keeps the old content';
    is_deeply [mode_of("$folder/a"), (stat "$folder/a")[4, 5]], [4751, @owner], 'mode, owner and group';
    result_of($files, write_file => "$folder/" . 'n' x 255, 'x');
    is_deeply names_in($folder), ['a', 'b', 'n' x 255], 'the longest name works, and there is no other file';
};

subtest 'write_file follows links, and replaces only regular files' => sub {
    my $folder = File::Temp->newdir;
    mkdir "$folder/sub";
    symlink $_->[0], "$folder/$_->[1]"
        for ['sub/second', 'first'], ['target', 'sub/second'], ['circle', 'circle'];
    for my $bytes (qw(made replaced)) {
        result_of($files, write_file => "$folder/first", $bytes);
        is_deeply [slurp("$folder/sub/target"), -l "$folder/first"], [$bytes, 1], "the target is $bytes";
    }
    POSIX::mkfifo("$folder/fifo", oct 600) or die "mkfifo: $!";
    my %errno = (circle => ELOOP, sub => EISDIR, fifo => ENODEV, 'no/file' => ENOENT, 'no/' => ENOENT);
    error_is error_of($files, write_file => "$folder/$_", 'x'), 'file/write_file', errno => $errno{$_}
        for sort keys %errno;
    is_deeply names_in($folder), [qw(circle fifo first sub)], 'nothing is left';
};

subtest 'of several write_file calls the last wins' => sub {
    my @order;
    for my $number (1 .. 6) {
        $files->write_file("$top/last", $number == 1 ? 'x' x 4e6 : $number, sub ($) { push @order, $number });
    }
    wait_for $loop, sub { @order == 6 };
    is_deeply [slurp("$top/last"), @order], [6, 1 .. 6], 'though the first takes longest';
};

subtest 'stat, lstat and the calls on names' => sub {
    my $folder = "$top/names";
    result_of($files, mkdir => $folder, permissions => oct 750);
    is mode_of($folder), 750, 'mkdir';
    error_is error_of($files, mkdir => $folder), 'file/mkdir', errno => EEXIST;
    is_deeply [result_of($files, list => $folder)], [], 'an empty list';
    spew("$folder/$_", 'abc') for 'z', '.hidden', "\xff";
    utime 1_000, 2_000, "$folder/z";
    symlink 'z', "$folder/link";
    is_deeply [result_of($files, lstat => "$folder/link")], [lstat "$folder/link"], 'lstat';
    is_deeply [result_of($files, stat  => "$folder/link")], [stat "$folder/z"],     'stat';

    result_of($files, rename => "$folder/z", "$folder/a");
    is_deeply [result_of($files, list => $folder)], ['.hidden', 'a', 'link', "\xff"], 'rename and list';
    like error_of($files, rename => "$folder/a", "$folder/no/b"), qr{\Arename: to \S+/no/b: .* for \S+/a\z},
        'a failed rename names both paths';
    error_is error_of($files, rmdir => $folder), 'file/rmdir',
        errno => ENOTEMPTY,
        path  => $folder;
    result_of($files, unlink => "$folder/$_") for names_in($folder)->@*;
    result_of($files, rmdir  => $folder);
    ok !-e $folder, 'unlink and rmdir';
};

subtest 'a path names what it would for open' => sub {
    is result_of($files, read_file => spew("$top/\x{263a}", 'wide')), 'wide', 'with wide characters';

    my ($start, $done) = (getcwd, 0);
    chdir $top or die "chdir: $!";
    $files->write_file('relative', $_, sub ($) { $done++ }) for 1 .. 3;
    mkdir 'elsewhere';
    chdir 'elsewhere' or die "chdir: $!";
    wait_for $loop, sub { $done == 3 };
    is error_of($files, stat => 'relative')->path, 'relative', 'an Error has it as given';
    chdir $start or die "chdir: $!";
    is_deeply [slurp("$top/relative"), names_in("$top/elsewhere")], [3, []],
        'whatever chdir follows the call';
};

subtest 'bad arguments are refused' => sub {
    for my $tail ([\&fail], [timeout => 5, \&fail]) {
        refused sub { $files->stat($_, @$tail) }, qr/\Astat\(\): path must be a non-empty string.* at \Q$0/
            for undef, '', "a\0b", [];
        refused sub { $files->write_file("$top/x", $_, @$tail) }, 'bytes must be a byte string'
            for undef, [], "\x{100}";
        refused sub { $files->rename("$top/x", undef, @$tail) }, 'the new path must be';
    }
    refused sub { $files->stat($top, max_size => 1, \&fail) },        'unknown options: max_size';
    refused sub { $files->read_file($top, max_size => 0, \&fail) },   'max_size must be a positive integer';
    refused sub { $files->mkdir($top, permissions => 4096, \&fail) }, 'permissions must be at most';
    refused sub { Linux::Event::File->new(threads => 1) },            'unknown options: threads';
    is $loop->alive, 0, 'and start nothing';
};

subtest 'taint mode' => sub {
    my @outcome =
        run_perl('-T', '-MLinux::Event::File', '-MScalar::Util=tainted', '-e', <<~'PERL', "$top/last");
        my $files = Linux::Event::File->new(loop => my $loop = Linux::Event::Loop->new);
        $files->read_file($ARGV[0], sub { print tainted($_[1]) ? 'tainted' : 'clean' });
        for my $call (['unlink'], [write_file => 'x'], [open => '>']) {
            my ($method, @more) = @$call;
            eval { $files->$method($ARGV[0], @more, sub { }) };
            print $@ =~ /Insecure dependency/ ? 'refused ' : 'allowed ';
        }
        $loop->run_until_idle;
        PERL
    is_deeply \@outcome, [0, 'refused refused refused tainted'], 'changes are refused, and input is tainted';
};

done_testing;

use v5.36;
use lib 't/lib';

use Cwd        qw(realpath);
use Errno      qw(ENOENT);
use File::Temp qw(tempdir);
use Linux::Event::Kernel::Signal;
use Local::Processes qw(await has_exited perl_child);
use Local::Sockets   qw(error_is);
use Local::Test      qw(exception fd_count in_child loop_sleeps refused skip_under_valgrind wait_for);
use POSIX            qw(SIGKILL SIGTERM WNOHANG);
use Test::More;

my $PROCESS = 'Linux::Event::Kernel::Process';
my $loop    = Linux::Event::Loop->new;

sub output_of (@child)   { await($loop, perl_child($loop, @child))->{out} }
sub status_of ($process) { [map { $process->$_ } qw(state exit_code term_signal core_dumped raw_status)] }

subtest 'the status' => sub {
    local $? = 5;
    my $process = perl_child(undef, 'exit 3');
    is_deeply [$process->pid, status_of($process)], [undef, ['unattached', undef, undef, 0, undef]],
        'before attachment';
    await $loop, $loop->add($process);
    is_deeply status_of($process), ['exited', 3, undef, 0, 3 << 8], 'of an exit';
    is_deeply [0 + $?, $process->loop, waitpid($process->pid, WNOHANG)], [5, undef, -1],
        'it is reaped, and $? is left alone';
    $process = perl_child($loop, 'sleep 100')->signal('KILL');
    is_deeply status_of(await $loop, $process), ['exited', undef, SIGKILL, 0, SIGKILL], 'of a signal';
    refused sub { perl_child(undef, '1')->signal(SIGTERM) }, 'Process is not running';
};

subtest 'arguments, directory and environment reach the child as they are' => sub {
    my @arguments = ('a b', '$HOME', '; exit', '', "caf\xe9");
    is output_of('print join "|", @ARGV', arguments => \@arguments), "a b|\$HOME|; exit||caf\xe9", 'no shell';
    my $directory = realpath tempdir(CLEANUP => 1);
    is output_of('print readlink "/proc/self/cwd"', cwd => $directory), $directory, 'cwd';
    local $ENV{INHERITED} = 'yes';
    is output_of('print $ENV{INHERITED}'), 'yes', 'the parent\'s environment';
    is output_of('print $ENV{INHERITED} // $ENV{A}', env => { A => 'b=c' }), 'b=c', 'or only the one given';
};

subtest 'the standard descriptors' => sub {
    is output_of('print "a"; print STDERR "b"',       stderr => 'stdout'), 'ab', 'stderr may follow stdout';
    is output_of('print eof STDIN ? "empty" : "not"', stdin  => 'null'),   'empty', 'null';
    pipe my $reader, my $writer or die "pipe: $!";
    await $loop, perl_child($loop, 'print "given"', stdout => $writer);
    ok close($writer), 'a handle stays open for the caller';
    is readline($reader), 'given', 'and is the child\'s';
    my $listing = 'print join " ", grep { /anon_inode/ } map { readlink } glob "/proc/self/fd/*"; print "."';
    is output_of($listing), '.', 'none of the library\'s descriptors is inherited';
};

subtest 'with 0, 1 and 2 closed' => sub {
    my @result = in_child(<<~'PERL');
        use Local::Processes qw(await perl_child);
        open my $report, '>&', \*STDOUT or die;
        POSIX::close($_) for 0 .. 2;
        my $loop = Linux::Event::Loop->new;
        my $cat  = perl_child($loop, 'print <STDIN>', stdin => 'pipe');
        $cat->write_stdin('back');
        syswrite $report, await($loop, $cat->close_stdin)->{out};
        POSIX::_exit(0);
        PERL
    is_deeply \@result, [0, 'back'], 'the bytes come back';
};

subtest 'a failure to start leaves nothing, and may be tried again' => sub {
    skip_under_valgrind 'turns vfork into fork, which hides a failed exec';
    my $directory = tempdir(CLEANUP => 1) . '/late';
    my ($process, $before) = (perl_child(undef, 'print 1', cwd => $directory), fd_count);
    error_is exception(sub { $loop->add($process) }), 'process/posix_spawn',
        errno   => ENOENT,
        message => qr/\Q$directory\E/;
    is_deeply [$process->state, fd_count, waitpid(-1, WNOHANG)], ['unattached', $before, -1],
        'no descriptor or child';
    mkdir $directory;
    is await($loop, $loop->add($process))->{out}, 1, 'the second attempt';
    refused sub { $loop->add($process) }, 'add(): Process is not unattached';
};

subtest 'signals that the library blocked are not blocked in the child' => sub {
    my $signal =
        Linux::Event::Kernel::Signal->new(loop => $loop, signals => 'TERM', on_signal => sub (@) { });
    is await($loop, perl_child($loop, 'sleep 100')->signal(SIGTERM))->term_signal, SIGTERM, 'it dies of TERM';
    $signal->cancel;
};

subtest 'an existing process' => sub {
    for my $reap (1, 0) {
        my $pid = fork // die "fork: $!";
        POSIX::_exit(4) if !$pid;
        has_exited $pid;
        my $process = $PROCESS->new(loop => $loop, pid => $pid, reap => $reap, on_exit => sub ($) { });
        is $process->state, 'running', 'on_exit does not run inside new';
        is_deeply [await($loop, $process)->exit_code, waitpid $pid, 0], $reap ? [4, -1] : [undef, $pid],
            "reap => $reap";
    }
    error_is exception(sub {
        $PROCESS->new(loop => $loop, pid => 2147483647, on_exit => sub ($) { });
        }),
        'process/pidfd_open';
};

subtest 'a child that someone else reaps gets one true report' => sub {
    my $told = perl_child($loop, 'exit 3');
    waitpid $told->pid, 0;
    ok $PROCESS->reaped($told->pid, $?), 'reaped finds its Process';
    is await($loop, $told)->exit_code, 3, 'which reports that status';

    local $SIG{CHLD} = 'IGNORE';
    my $lost = await $loop, perl_child($loop, 'exit 3', stdout => 'null');
    like "@{ $lost->{log} } " . ($lost->exit_code // 'none'), qr{\A(?:exit 3|process/waitid none)\z},
        'or the kernel does, or nobody';
    loop_sleeps $loop;
};

subtest 'dropping the Loop leaves the child running' => sub {
    my $own     = Linux::Event::Loop->new;
    my $process = perl_child($own, 'sleep 100', stdout => 'null');
    undef $own;
    is_deeply [waitpid($process->pid, WNOHANG), $process->loop, $process->{log}], [0, undef, undef],
        'with no callback';
    kill KILL => $process->pid;
    waitpid $process->pid, 0;
};

package Chatty {
    use parent -norequire, 'Linux::Event::Kernel::Process';
    sub process_options ($) { (stdin_high_watermark => 1) }
    sub on_exit ($)         { }
}

subtest 'refusals' => sub {
    my @valid = (command => ['true'], on_exit => sub ($) { });
    refused sub { $PROCESS->spawn(@valid, $_->@[1, 2]) }, qr/\Aspawn\(\): .*\Q$_->[0]\E/,
        $_->[0]
        for (
        ['command must be a nonempty array reference',   command              => 'true'],
        ['must be a defined scalar',                     command              => ['a', undef]],
        ['cannot contain NUL',                           command              => ["a\0"]],
        ['must be a defined scalar',                     command              => [[]]],
        ['executable must be a non-empty string',        command              => ['']],
        ['cwd must be a non-empty path',                 cwd                  => ''],
        ['output_grace must be a non-negative number',   output_grace         => -1],
        ['env must be a hash reference',                 env                  => []],
        ['environment names must be nonempty',           env                  => { 'a=b' => 1 }],
        ['environment values must be defined scalars',   env                  => { a     => undef }],
        ['must be inherit, pipe, null, or a filehandle', stdin                => 'stdout'],
        ['read_size must be at least 1',                 read_size            => 0],
        ['stdin_low_watermark must be <=',               stdin_high_watermark => 1],
        ['on_stdout requires stdout => pipe',            on_stdout            => sub (@) { }],
        ['on_error must be a coderef',                   on_error             => undef],
        ['timeout must be a non-negative number',        timeout              => -1],
        ['unknown options: pid',                         pid                  => 1],
        );
    refused sub { $PROCESS->spawn(colour => 1) }, 'on_exit callback is required';
    refused sub {
        $PROCESS->new(on_exit => sub { });
    }, 'pid is required';
    refused sub {
        $PROCESS->new(on_exit => sub { }, pid => 1, reap => 2);
    }, 'reap must be zero or one';
    refused sub {
        $PROCESS->new(on_exit => sub { }, pid => 1, on_stderr => sub { });
    }, 'on_stderr is unavailable';
    refused sub { Chatty->spawn(command => ['true']) }, qr/\AChatty .*stdin_low_watermark must be <=/;
    refused sub { $PROCESS->spawn(@valid)->signal($_) }, 'positive integer or a signal name'
        for 0, 'NOSUCH', undef;
    refused sub { $PROCESS->spawn(@valid)->signal_group(9) }, 'process_group';
};

subtest "what a given handle has buffered comes before the child's output" => sub {
    my $file = File::Temp->new;
    $file->autoflush(0);
    print {$file} 'first ';
    my $process =
        $PROCESS->spawn(loop => $loop, command => [qw(echo second)], stdout => $file, on_exit => sub ($) { });
    wait_for $loop, sub { $process->exited };
    seek $file, 0, 0;
    is scalar readline $file, "first second\n", 'in the file';
};

subtest 'watermarks are compared after the merge' => sub {
    ok Chatty->spawn(command => ['true'], stdin_low_watermark => 1), "an option mends the class's value";
};

done_testing;

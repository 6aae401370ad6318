use v5.36;
use lib 't/lib';

use Errno            qw(EPIPE);
use Local::Processes qw(await has_exited perl_child);
use Local::Sockets   qw(error_is);
use Local::Test      qw(exception fd_count loop_sleeps refused wait_for);
use POSIX            qw(SIGHUP SIGKILL);
use Test::More;

plan skip_all => 'there are no pseudoterminals' if !-w '/dev/ptmx';

my $loop = Linux::Event::Loop->new;

sub on_terminal ($command, %options) {
    return Linux::Event::Kernel::Process->spawn(
        loop          => $loop,
        command       => ref $command ? $command : [$^X, '-e', "alarm 120; \$| = 1; $command"],
        pty           => {},
        on_stdout     => sub ($self, $bytes) { $self->{out} .= $bytes },
        on_stdout_eof => sub ($self) { push $self->{log}->@*, 'eof' },
        on_error      => sub ($self, $error) { push $self->{log}->@*, 'error' },
        on_exit       => sub ($self) { push $self->{log}->@*, 'exit' },
        %options
    );
}

sub shows ($process, $pattern) {
    wait_for $loop, sub { ($process->{out} // '') =~ $pattern };
    return $process;
}

subtest 'a shell has job control, and follows the size' => sub {
    plan skip_all => 'needs sh and stty' if !-x '/bin/sh' || !-x '/bin/stty';
    local $SIG{INT} = 'IGNORE';
    my $shell = on_terminal(
        ['/bin/sh', '-i'],
        pty     => { rows => 40,        columns => 132 },
        env     => { PS1  => 'ready> ', PATH    => '/bin:/usr/bin' },
        timeout => 120
    );
    my $type = sub ($keys, $pattern = qr/ready> \z/) {
        $shell->{out} = '';
        $shell->write_stdin($keys);
        return shows($shell, $pattern)->{out};
    };
    shows $shell, qr/ready> \z/;
    like $type->("stty size\n"), qr/\Astty size\r\n.*40 132\r\n/s, 'the echo, and the size';
    is $shell->resize(50, 100), $shell, 'resize';
    like $type->("stty size\n"), qr/50 100\r\n/, 'changes it';

    $type->(qq{$^X -e '\$| = 1; print 6 * 7, "!"; sleep 100'\n}, qr/42!/);
    $type->("\cC");
    like $type->("echo status \$?\n"), qr/status 130\r\n/, 'Ctrl-C ends the job and not the shell';
    $shell->write_stdin("exit 7\n");
    is_deeply [await($loop, $shell)->exit_code, $shell->{log}], [7, [qw(eof exit)]], 'the end is EOF';
    is $shell->resize(1, 1), $shell, 'after which resize does nothing';
};

subtest 'the child leads a session, and the terminal controls it' => sub {
    my $source = 'open my $stat, "<", "/proc/self/stat"; my @ids = (split " ", <$stat>)[4, 5, 7];'
        . 'open my $tty, ">", "/dev/tty" or die; print $tty "@ids ", scalar grep { -t } *STDIN, *STDOUT, *STDERR';
    my $process = await $loop, on_terminal($source);
    is $process->{out}, join(' ', ($process->pid) x 3, 3), 'group, session, foreground group and handles';

    my $errors = '';
    $process = on_terminal(
        'print "out"; print STDERR "err"',
        stderr    => 'pipe',
        on_stderr => sub ($, $bytes) { $errors .= $bytes }
    );
    is_deeply [await($loop, $process)->{out}, $errors], [qw(out err)], 'stderr may lead elsewhere';
};

subtest 'resize sends SIGWINCH' => sub {
    my $process = on_terminal('$SIG{WINCH} = sub { exit 5 }; print "set"; sleep 1 while 1');
    is await($loop, shows($process, qr/set/)->resize(10, 10))->exit_code, 5, 'the child hears it';
};

subtest 'all output is delivered, also what is on its way at the exit' => sub {
    is length await($loop, on_terminal('print "x" x 300_000'))->{out}, 300_000, 'a long run';
    my $paused = on_terminal('print "y" x 6000', output_grace => 0)->pause_output;
    has_exited $paused->pid;
    is length await($loop, $paused)->{out}, 6000, 'more than the line discipline holds';
};

subtest 'close_stdin is end of file' => sub {
    for my $input ('', "line\n", 'half') {
        my $process = on_terminal('local $/; exit length <STDIN>', loop => undef);
        $process->write_stdin($input);
        is await($loop, $loop->add($process->close_stdin))->exit_code, length $input,
            'after ' . length $input;
    }
    my $cat = shows on_terminal('print "go"; 1 while <STDIN>'), qr/go/;
    is await($loop, $cat->close_stdin)->raw_status, 0, 'and while it runs';
};

subtest 'a child that closes its terminal runs on' => sub {
    my $process = on_terminal('close $_ for *STDIN, *STDOUT, *STDERR; sleep 100');
    wait_for $loop, sub { $process->{log} };
    wait_for $loop, sub { !defined $process->write_stdin("x\n" x 50_000) };
    error_is $process->last_error, 'process_io/write_stdin', errno => EPIPE;
    loop_sleeps $loop;
    is await($loop, $process->signal_group('KILL'))->term_signal, SIGKILL, 'it was not hung up on';
};

subtest 'the end of the Loop hangs up' => sub {
    my $other   = Linux::Event::Loop->new;
    my $process = on_terminal('print "set"; sleep 100', loop => $other);
    wait_for $other, sub { $process->{out} };
    undef $other;
    waitpid $process->pid, 0;
    is $? & 127, SIGHUP, 'the child gets SIGHUP';
};

subtest 'no descriptor is left' => sub {
    my $before = fd_count;
    await $loop, my $kept = on_terminal('1');
    is exception(sub { on_terminal(['/no/such/program']) })->operation, 'posix_spawn', 'a failure';
    is fd_count,                                                        $before, 'after it, or after an exit';
};

subtest 'bad options are refused' => sub {
    refused sub { on_terminal('1', pty  => 1) },                    'pty must be a hash reference';
    refused sub { on_terminal('1', pty  => { cols => 1 }) },        'unknown options: cols';
    refused sub { on_terminal('1', pty  => { rows => 0 }) },        'rows must be at least 1';
    refused sub { on_terminal('1', pty  => { columns => 65536 }) }, 'columns must be at most 65535';
    refused sub { on_terminal('1', $_   => 'pipe') }, "pty cannot be combined with $_" for qw(stdin stdout);
    refused sub { on_terminal('1', loop => undef)->resize(24) }, 'columns must be an integer';
    refused sub { perl_child(undef, '1')->resize(24, 80) }, 'not spawned with pty';
};

done_testing;

use v5.36;
use lib 't/lib';

use Errno qw(EPIPE);
use Linux::Event::Test::Clock;
use Local::Loop      qw(real_time timer);
use Local::Processes qw(await has_exited perl_child);
use Local::Sockets   qw(error_is settle);
use Local::Test      qw(exception loop_sleeps refused wait_for);
use POSIX            qw(SIGKILL SIGTERM);
use Test::More;

my $loop = Linux::Event::Loop->new;

subtest 'a megabyte goes through, with backpressure' => sub {
    my ($input, $drains) = (join('', map { sprintf "%07d\n", $_ } 1 .. 1 << 17), 0);
    my @marks = (stdin_high_watermark => 1000, stdin_low_watermark => 0);
    my $cat   = perl_child(
        undef, 'print while <STDIN>',
        stdin => 'pipe',
        @marks, on_stdin_drain => sub ($) { $drains++ }
    );
    is_deeply [$cat->write_stdin($input), $cat->pending_stdin_bytes], [0, length $input],
        'it queues before attachment';
    await $loop, $loop->add($cat->close_stdin);
    ok $cat->{out} eq $input, 'in order';
    is_deeply [$drains, $cat->{log}], [1, [qw(out_eof exit)]], 'one on_stdin_drain, and EOF before the exit';
    refused sub { $cat->write_stdin('x') }, 'stdin is closing or closed';
};

subtest 'what the pipes hold at the exit comes first' => sub {
    my $process = perl_child(
        $loop, 'fcntl STDOUT, 1031, 1 << 20 or die; print "x" x 900_000; print STDERR "e"',
        stderr             => 'pipe',
        read_size          => 1000,
        max_reads_per_tick => 1
    )->pause_output;
    has_exited $process->pid;
    await $loop, $process;
    is_deeply [length $process->{out}, $process->{err}, $process->{log}],
        [900_000, 'e', [qw(out_eof err_eof exit)]],
        'whatever the budget and the pause';
};

subtest 'on_exit waits for the output of descendants' => sub {
    my $late =
        'my $parent = $$; exit if fork; select undef, undef, undef, 0.05 until !kill 0, $parent; print "late"';
    my $process = await $loop, perl_child($loop, $late, output_grace => 100);
    is_deeply [$process->{out}, $process->{log}], ['late', [qw(out_eof exit)]], 'until their EOF';

    my $endless = 'exit if fork; alarm 60; print "y" x 4096 while 1';
    my $ticks   = 0;
    my $timer   = timer($loop, sub ($) { $ticks++ }, every => 0.01);
    my $start   = real_time();
    is await($loop, perl_child($loop, $endless, on_stdout => sub (@) { }))->exit_code, 0,
        'or the end of output_grace';
    cmp_ok real_time() - $start, '>=', 1, 'which is a second';
    cmp_ok $ticks,               '>',  1, 'while Timers run';
    $timer->cancel;

    my $clock = Linux::Event::Test::Clock->new;
    is await($loop, perl_child($loop, $endless, output_grace => 0))->exit_code, 0, '0 does not wait';
};

subtest 'a Process that has gone takes writes and signals' => sub {
    my $process = await $loop, perl_child($loop, '1', stdin => 'pipe', process_group => 1);
    is_deeply [map { $process->write_stdin($_) } 1 .. 2], [undef, undef], 'write_stdin discards';
    is $process->$_('TERM'), $process, "$_ does nothing" for qw(signal signal_group);
    is_deeply $process->{log}, [qw(out_eof exit)], 'with no callback';
    refused sub { $process->close_stdin->write_stdin('x') }, 'stdin is closing or closed';
};

subtest 'an exception in the last output does not cost the exit' => sub {
    my $process = perl_child($loop, 'print "x"', on_stdout => sub (@) { die "broken\n" })->pause_output;
    has_exited $process->pid;
    is exception(sub { await $loop, $process }), "broken\n", 'it leaves the driver';
    is_deeply $process->{log}, ['exit'], 'after on_exit';
};

subtest 'pause_output holds the child back' => sub {
    my $process = perl_child($loop, 'print "x" x 1_000_000')->pause_output;
    loop_sleeps $loop;
    is_deeply [$process->{out}, $process->state], [undef, 'running'], 'nothing is read';
    is length await($loop, $process->resume_output)->{out}, 1_000_000, 'until it is resumed';
};

subtest 'errors of stdin close it, and the child runs on' => sub {
    my $deaf = perl_child($loop, 'close STDIN; print "deaf"; sleep 100', stdin => 'pipe');
    wait_for $loop, sub { $deaf->{out} };
    is $deaf->write_stdin('x'), undef, 'a closed pipe raises no SIGPIPE';
    error_is $deaf->last_error, 'process_io/write_stdin', errno => EPIPE;
    is_deeply [$deaf->write_stdin('x'), $deaf->{log}], [undef, ['process_io/write_stdin']],
        'it is reported once';
    is await($loop, $deaf->signal('KILL'))->term_signal, SIGKILL, 'it was still running';

    my $full = perl_child(undef, '1', stdin => 'pipe', max_pending_stdin => 4);
    is_deeply [map { $full->write_stdin($_) } 'abcd', '', 'e'], [1, 1, undef], 'the limit may be reached';
    error_is $full->last_error, 'output_limit/write_stdin', pending_bytes => 5, limit => 4;
    is $full->pending_stdin_bytes, 0, 'the queue is dropped';
};

subtest 'bad input for stdin is refused' => sub {
    my $process = perl_child(undef, '1', stdin => 'pipe');
    refused sub { $process->write_stdin($_) },           'bytes must be a defined scalar' for undef, [];
    refused sub { $process->write_stdin("\x{100}") },    'bytes must be a byte string';
    refused sub { perl_child(undef, '1')->close_stdin }, 'stdin is not configured as a pipe';
};

subtest 'a timeout sends TERM, and later KILL' => sub {
    my $clock = Linux::Event::Test::Clock->new;
    my ($meek, $stubborn) =
        map { perl_child($loop, "$_; print 1; sleep 100", timeout => 60, kill_after => 10) } '1',
        '$SIG{TERM} = "IGNORE"';
    wait_for $loop, sub { $meek->{out} && $stubborn->{out} };
    ok !$meek->timed_out, 'not before its time';
    $clock->advance(60);
    is_deeply [await($loop, $meek)->term_signal, $meek->timed_out, $stubborn->state],
        [SIGTERM, 1, 'running'], 'TERM';
    $clock->advance(10);
    is await($loop, $stubborn)->term_signal, SIGKILL, 'KILL';
};

subtest 'a group is signalled whole, even after its leader has gone' => sub {
    my $clock   = Linux::Event::Test::Clock->new;
    my $family  = 'unless (fork) { alarm 100; $SIG{TERM} = "IGNORE"; print $$ } sleep 100';
    my @leaders = map { perl_child($loop, $family, process_group => 1, @$_) } [], [timeout => 60];
    wait_for $loop, sub {
        !grep { !$_->{out} } @leaders;
    };
    await $loop, $leaders[0]->signal_group('KILL');
    ok has_exited($leaders[0]{out}), 'signal_group';

    $clock->advance(60);
    is await($loop, $leaders[1])->term_signal, SIGTERM, 'a timeout ends the leader';
    $clock->advance(5);
    settle $loop;
    ok has_exited($leaders[1]{out}), 'and then what is left';
};

done_testing;

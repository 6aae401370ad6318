use v5.36;

use Test::More;

use lib 't/lib';
use Linux::Event::Kernel::Process;
use Local::Await qw(outcome);
use Local::Test  qw(refused wait_for);

local $SIG{__WARN__} = sub ($warning) { fail "warned: $warning" };

my ($loop, $CLASS) = (Linux::Event::Loop->new, 'Linux::Event::Kernel::Process');

sub run ($script, @options) {
    return outcome($loop, $CLASS, run => loop => $loop, command => ['sh', '-c', $script], @options);
}

subtest 'wait gives the Process after its exit' => sub {
    my $process =
        $CLASS->spawn(loop => $loop, command => ['sh', '-c', 'read x; exit 3'], stdin => 'pipe', pull => 1);
    is outcome($loop, $process, wait => timeout => 0), 'failed: timeout/wait', 'a timeout leaves it running';
    $process->wait(sub (@) { fail 'called' })->cancel;
    is outcome($loop, $process->close_stdin, 'wait')->exit_code, 3,        'its status';
    is outcome($loop, $process,              'wait'),            $process, 'and again';

    my $exits = 0;
    outcome($loop, $CLASS->spawn(loop => $loop, command => ['true'], on_exit => sub ($) { $exits++ }),
        'wait');
    is $exits, 1, 'on_exit still runs';
};

subtest 'run gives the output and the status' => sub {
    is_deeply run('cat; echo problem >&2; exit 2', input => 'hello'),
        { stdout => 'hello', stderr => "problem\n", exit_code => 2, term_signal => undef, timed_out => 0 },
        'all';
    is length run('cat', input => 'x' x (4 << 20))->{stdout},   4 << 20,  'input larger than a pipe';
    is run('exit 0', input => 'x' x (4 << 20))->{exit_code},    0,        'input that is not read';
    is run('echo a; echo b >&2', stderr => 'stdout')->{stdout}, "a\nb\n", 'options of spawn';
    is run('(sleep 1.2; echo late) &')->{stdout},               "late\n", 'it waits for EOF';
    is_deeply [run('exec sleep 100', timeout => 0.01)->@{qw(timed_out term_signal)}], [1, 15],
        'its timeout is spawn\'s';
};

subtest 'run kills the child above max_output, and when it is cancelled' => sub {
    is run('yes & yes', max_output => 100_000), 'failed: output_limit/run', 'the Error';
    wait_for($loop, sub { !$loop->alive });

    my $run = $CLASS->run(loop => $loop, command => ['sleep', 100], sub (@) { fail 'called' });
    my ($process) = $loop->objects->@*;
    $run->cancel;
    wait_for($loop, sub { !$loop->alive });
    is $process->term_signal, 9, 'killed and reaped';
};

subtest 'a child that cannot start is a failure, and misuse is refused' => sub {
    like outcome($loop, $CLASS, run => loop => $loop, command => ['/no/such/program']),
        qr{\Afailed: process/}, 'failed';
    refused sub {
        run('true', on_exit => sub { });
    }, 'run(): on_exit cannot be given';
    refused sub { run('true', input => '', stdin => 'null') }, 'input cannot be combined with stdin';
    refused sub { run('true', input  => "\x{100}") }, 'input must be a byte string';
    refused sub { run('true', colour => 1) },         'run(): unknown options: colour';
    refused sub {
        $CLASS->run(command => ['true'], sub { });
    }, 'loop is required';
    is $loop->alive, 0, 'nothing is left';
};

done_testing;

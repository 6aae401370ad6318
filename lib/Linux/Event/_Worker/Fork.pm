package Linux::Event::_Worker::Fork;

# A forked worker that never returns to the program, and never outlives its parent.

use v5.36;

use B        ();
use Exporter qw(import);
use POSIX    ();

use Linux::Event::Kernel::Process ();
use Linux::Event::_Core::Native   qw(call_apart call_runtime);

our $VERSION   = '0.300';
our @EXPORT_OK = qw(describe_status die_with_parent fork_worker kill_and_reap watch_worker);

my $parent;

# Returns the pid, or undef with $! set. What `$body` returns is the worker's exit code.
sub fork_worker ($body) {
    my $forking = $$;
    my $pid     = fork // return undef;
    return $pid if $pid;

    # `exit` frees the innermost lexicals first, so this goes before any of the parent's.
    my $exit_guard = bless { inherited_end_blocks => scalar _end_blocks() }, __PACKAGE__;
    $parent = $forking;
    my $code = 255;
    eval {
        die_with_parent();
        srand;
        call_apart(sub () { $code = $body->() });
        1;
    } or eval { warn $@ };
    exit $code;
}

# Returns a Process. `$on_end` gets the wait status, or undef if another part of the program took it.
sub watch_worker ($loop, $pid, $on_end) {
    local $@ = undef;
    my $process = eval {
        Linux::Event::Kernel::Process->new(
            loop     => $loop,
            pid      => $pid,
            on_exit  => sub ($process) { $on_end->($process->raw_status) },
            on_error => sub (@) { $on_end->(undef) },
        );
    };
    return $process if $process;
    kill_and_reap($pid);
    die $@;
}

# Does nothing unless the pid is still a child of ours.
sub kill_and_reap ($pid) {
    local ($?, $!) = (0, 0);
    return if waitpid($pid, POSIX::WNOHANG) != 0;
    kill KILL => -$pid, $pid;
    waitpid $pid, 0;
    return;
}

# Must be asked again after a change of user.
sub die_with_parent () {
    call_runtime('worker.die_with_parent');
    POSIX::_exit(255) if getppid != $parent;
    return;
}

sub describe_status ($status) {
    return 'ended' if !defined $status;
    return $status & 127 ? 'was killed by signal ' . ($status & 127) : 'exited with code ' . ($status >> 8);
}

# Newest first, which is the order in which they run.
sub _end_blocks () {
    my $blocks = B::end_av();
    my @blocks = $blocks->isa('B::AV') ? $blocks->ARRAY : ();
    return @blocks;
}

# Runs the END blocks that the worker itself compiled, and none of its parent's.
sub DESTROY ($exit_guard) {
    my ($code, @blocks) = ($?, _end_blocks());
    eval        { $_->object_2svref->(); 1 }
        or eval { warn $@ }
        for @blocks[0 .. $#blocks - $exit_guard->{inherited_end_blocks}];
    Linux::Event::_Core::Native::flush_all_output();
    POSIX::_exit($code);
}

1;

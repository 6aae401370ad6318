package Linux::Event::_Worker::Fork;

# A forked worker that never returns to the program, and never outlives its parent.

use v5.36;

use B        ();
use Exporter qw(import);
use POSIX    ();

use Linux::Event::_Core::Native qw(call_apart call_runtime);

our $VERSION   = '0.200';
our @EXPORT_OK = qw(cpu_count describe_status die_with_parent fork_worker);

my $parent;

sub cpu_count () { call_runtime('worker.cpu_count') }

# Returns the pid, or undef with $! set. What `$body` returns is the worker's exit code.
sub fork_worker ($body) {
    my $forking = $$;
    my $pid     = fork // return undef;
    return $pid if $pid;

    # `exit` frees the innermost lexicals first, so this goes before any of the parent's.
    my $exit_guard = bless { inherited_end_blocks => scalar _end_blocks() };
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

# Must be asked again after a change of user.
sub die_with_parent () {
    call_runtime('worker.die_with_parent');
    POSIX::_exit(255) if getppid != $parent;
    return;
}

# `$status` is undef if another part of the program reaped the worker.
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

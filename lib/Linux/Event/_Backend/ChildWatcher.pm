package Linux::Event::_Backend::ChildWatcher;

# Reports a child's wait status to a framework, until the watcher is dropped. A status can be collected
# only once, so the watchers of all the back ends are listed together.

use v5.36;

our $VERSION = '0.300';

use Carp  qw(croak);
use Errno qw(ESRCH);
use Linux::Event::Kernel::Process;
use Linux::Event::_Backend::Shared qw(is_inherited);
use POSIX                          qw(WNOHANG);
use Scalar::Util                   qw(blessed weaken);

our @CARP_NOT = qw(AnyEvent::Impl::LinuxEvent Future::IO::Impl::LinuxEvent IO::Async::Loop::LinuxEvent);

use constant { ANY_CHILD => 0, LOST => -1 };    # LOST is what a failed waitpid leaves in $?

my %watchers;     # by pid, then by serial number; weak
my %observers;    # by pid and Loop. A Process cannot be cancelled, so later watchers reuse it.

# Whoever watches pid 0 also calls `reap_all` on each SIGCHLD.
sub new ($class, $loop, $pid, $callback) {
    state $serial = 0;
    croak 'pid must be a process id, or 0 for any child' if ($pid // '') !~ /\A[0-9]+\z/;
    my $self = bless { loop => $loop, pid => 0 + $pid, serial => ++$serial, callback => $callback }, $class;
    weaken($watchers{ $self->{pid} }{$serial} = $self);
    $pid == ANY_CHILD ? $loop->defer(\&reap_all) : _observe($loop, $self->{pid});
    return $self;
}

sub reap_all (@) {
    local ($?, $!) = (0, 0);
    while ($watchers{ +ANY_CHILD } && (my $pid = waitpid -1, WNOHANG) > 0) {
        my $status = $?;
        Linux::Event::Kernel::Process->reaped($pid, $status);
        _report($pid, $status);
    }
}

# The Process does not reap, so a child that nobody watches any more is left for the program's waitpid.
sub _observe ($loop, $pid) {
    my $key = "$pid $loop";
    return if $observers{$key} && $observers{$key}->is_running;
    my $on_exit = sub ($process) { delete $observers{$key}; _collect($process->loop, $pid) };

    local $@ = undef;
    my $process = eval {
        Linux::Event::Kernel::Process->new(loop => $loop, pid => $pid, reap => 0, on_exit => $on_exit);
    };
    return weaken($observers{$key} = $process) if $process;
    die $@                                     if !(blessed $@ && ($@->errno // 0) == ESRCH);
    return _report($pid, LOST);
}

sub _collect ($loop, $pid) {
    return if !$watchers{$pid};
    local ($?, $!) = (0, 0);
    my $found = waitpid $pid, WNOHANG;
    return _observe($loop, $pid) if !$found;    # The number already names a newer child.
    my $status = $found == $pid ? $? : LOST;
    Linux::Event::Kernel::Process->reaped($pid, $status) if $status != LOST;
    return _report($pid, $status);
}

# Each callback is a deferred call of its own, so the others still run if one dies.
sub _report ($pid, $status) {
    for my $group (grep { defined } delete $watchers{$pid}, $status == LOST ? () : $watchers{ +ANY_CHILD }) {
        for my $serial (sort { $a <=> $b } keys %$group) {
            weaken(my $watcher = $group->{$serial});
            next if is_inherited($watcher->{loop});
            $watcher->{loop}
                ->defer(sub { (my $callback = ($watcher // return)->{callback})->($pid, $status) });
        }
    }
}

sub DESTROY ($self) {
    my $group = $watchers{ $self->{pid} } or return;
    delete $group->{ $self->{serial} };
    delete $watchers{ $self->{pid} } if !%$group;
}

# Perl panics if it frees a thread's weak reference to a Process before Native's CLONE has cleared it.
sub CLONE (@) {
    Linux::Event::_Core::Native->CLONE;
    (%watchers, %observers) = ();
}

1;

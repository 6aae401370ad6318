package Local::Loop;

# Shorthands for the tests of Loop and Timer. Loading this also limits the test's run time.

use v5.36;

use Exporter qw(import);
use Linux::Event::Kernel::Timer;
use Linux::Event::Loop;
use Local::Test qw(patience unix_pair);
use POSIX       ();
use Test::More;
use Time::HiRes qw(clock_gettime CLOCK_MONOTONIC);

our @EXPORT_OK = qw(
    child_prints guard holding in_fork is_near is_readable once_asleep ready_pair real_time timer
    timerfd_count warnings_of
);

alarm 10 * patience();

sub real_time () { clock_gettime(CLOCK_MONOTONIC) }

# An attached Timer, due at once unless the options hold a schedule.
sub timer ($loop, $callback, %options) {
    $options{after} = 0 if !grep { exists $options{$_} } qw(after at every);
    return Linux::Event::Kernel::Timer->new(loop => $loop, on_timer => $callback, %options);
}

# A socket with one byte waiting, and its peer.
sub ready_pair () {
    my ($near, $far) = unix_pair();
    syswrite $far, 'x' or die "write: $!";
    return ($near, $far);
}

sub is_readable ($fd, $seconds = 0) {
    vec(my $bits = '', $fd, 1) = 1;
    return select($bits, undef, undef, $seconds) > 0;
}

sub timerfd_count () {
    scalar grep { (readlink($_) // '') =~ /\[timerfd\]/ } glob '/proc/self/fd/*';
}

sub is_near ($seen, $expected, $name) {
    local $Test::Builder::Level = $Test::Builder::Level + 1;
    return ok(defined $seen && abs($seen - $expected) < 1e-6, $name) || diag explain [$seen, $expected];
}

sub warnings_of ($code) {
    my @warnings;
    local $SIG{__WARN__} = sub ($warning) { push @warnings, $warning };
    $code->();
    return @warnings;
}

# An object that runs the code when it is freed.
sub guard                       ($code) { bless { code => $code }, 'Local::Loop::Guard' }
sub Local::Loop::Guard::DESTROY ($self) { $self->{code}->() }

# A new closure that calls the code, and adds 1 to the counter when it is freed.
sub holding ($counter, $code = sub { }) {
    my $guard = guard(sub { $$counter++ });
    return sub { $guard && &$code };
}

# Runs the code in a forked child that then exits in the ordinary way, with destructors.
# Returns its wait status and all that it printed, an exception included.
sub in_fork ($code) {
    my $pid = open(my $from_child, '-|') // die "fork: $!";
    if (!$pid) {
        open STDERR, '>&', \*STDOUT or POSIX::_exit(126);
        STDOUT->autoflush(1);
        alarm 2 * patience();
        exit 0 if eval { $code->(); 1 };
        print "died: $@";
        exit 1;
    }
    my $output = do { local $/ = undef; readline $from_child };
    close $from_child;
    return ($?, $output);
}

sub child_prints ($code, $expected, $name) {
    local $Test::Builder::Level = $Test::Builder::Level + 1;
    my ($status, $output) = in_fork($code);
    return is "status $status: $output", "status 0: $expected", $name;
}

# Runs the code in a child, with our process id, once we block. The result ends that child when freed.
sub once_asleep ($code) {
    my $parent = $$;
    my $pid    = fork // die "fork: $!";
    if (!$pid) {
        alarm patience();
        Time::HiRes::sleep(0.001) while getppid == $parent && !_is_asleep($parent);
        $code->($parent) if getppid == $parent;
        POSIX::_exit(0);
    }
    return guard(sub {
        local ($?, $!) = (0, 0);
        kill KILL => $pid and waitpid $pid, 0 if $$ == $parent;
    });
}

sub _is_asleep ($pid) {
    open my $stat, '<', "/proc/$pid/stat" or return 1;
    return readline($stat) =~ /\) S /;
}

1;

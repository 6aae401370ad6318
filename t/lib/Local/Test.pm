package Local::Test;

# What every test file shares: waiting on conditions, real descriptors and child perls.

use v5.36;

use Exporter   qw(import);
use File::Temp ();
use IO::Socket::INET;
use POSIX  ();
use Socket qw(AF_UNIX SOCK_STREAM SOL_SOCKET SO_LINGER);
use Test::More;
use Time::HiRes qw(clock_gettime CLOCK_MONOTONIC CLOCK_PROCESS_CPUTIME_ID);

our @EXPORT_OK = qw(
    exception fd_count in_child loop_sleeps patience read_available refused reset_connection run_perl
    skip_under_valgrind tcp_pair unix_pair wait_for
);

# The seconds to wait for something that should come at once.
sub patience () { $ENV{LINUX_EVENT_TEST_PATIENCE} // 30 }

# Turns the Loop until the condition holds, and dies at the caller's line if it never does.
sub wait_for ($loop, $condition) {
    my $limit = clock_gettime(CLOCK_MONOTONIC) + patience();
    until ($condition->()) {
        die sprintf "timed out waiting at %s line %d.\n", (caller)[1, 2]
            if clock_gettime(CLOCK_MONOTONIC) > $limit;
        $loop->run_once(10);
    }
    return 1;
}

sub skip_under_valgrind ($reason) {
    plan skip_all => "valgrind $reason" if ($ENV{LD_PRELOAD} // '') =~ /vgpreload/;
}

sub exception ($code) {
    local $@ = undef;
    return eval { $code->(); 1 } ? undef : $@;
}

# A refusal is a plain string that holds the phrase, or matches the pattern.
sub refused ($code, $phrase, $name = "refused: $phrase") {
    local $Test::Builder::Level = $Test::Builder::Level + 1;
    my $error = exception($code);
    my $seen  = ref $error ? 'an object of class ' . ref $error : $error // 'no exception';
    return like $seen, ref $phrase ? $phrase : qr/\Q$phrase\E/, $name;
}

sub loop_sleeps ($loop, $name = 'the Loop sleeps') {
    local $Test::Builder::Level = $Test::Builder::Level + 1;
    my $before = clock_gettime(CLOCK_PROCESS_CPUTIME_ID);
    $loop->run_for(0.4);
    return cmp_ok clock_gettime(CLOCK_PROCESS_CPUTIME_ID) - $before, '<', 0.1, $name;
}

sub fd_count () {
    opendir my $directory, '/proc/self/fd' or die "/proc/self/fd: $!";
    return scalar grep { /\A\d+\z/ } readdir $directory;
}

sub unix_pair () {
    socketpair my $near, my $far, AF_UNIX, SOCK_STREAM, 0 or die "socketpair: $!";
    return ($near, $far);
}

sub tcp_pair () {
    my $listener = IO::Socket::INET->new(LocalAddr => '127.0.0.1', Listen   => 1) or die "listen: $@";
    my $far      = IO::Socket::INET->new(PeerAddr  => '127.0.0.1', PeerPort => $listener->sockport)
        or die "connect: $@";
    return (scalar $listener->accept, $far);
}

sub reset_connection ($socket) {
    setsockopt $socket, SOL_SOCKET, SO_LINGER, pack 'ii', 1, 0 or die "SO_LINGER: $!";
    return close $socket;
}

# Whatever can be read now. The handle becomes nonblocking.
sub read_available ($handle) {
    $handle->blocking(0);
    my $bytes = '';
    1 while sysread $handle, $bytes, 1 << 16, length $bytes;
    return $bytes;
}

# Runs a new perl under a time limit. Returns its wait status and all that it printed.
sub run_perl (@arguments) {
    my $pid = open(my $from_child, '-|') // die "fork: $!";
    if (!$pid) {
        open STDERR, '>&', \*STDOUT or POSIX::_exit(126);
        alarm 2 * patience();
        exec($^X, (map { "-I$_" } grep { !ref } @INC), @arguments) or POSIX::_exit(127);
    }
    my $output = do { local $/ = undef; readline $from_child };
    close $from_child;
    return ($?, $output);
}

# For a program that may crash or hang: `run_perl` on source text, under `use v5.36`.
sub in_child ($source, @arguments) {
    my $script = File::Temp->new(SUFFIX => '.pl');
    print {$script} "use v5.36; STDOUT->autoflush(1); $source";
    close $script or die "$script: $!";
    return run_perl("$script", @arguments);
}

1;

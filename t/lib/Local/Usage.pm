package Local::Usage;

# What a process holds, read from /proc, and what it may hold.

use v5.36;

use Exporter qw(import);
use POSIX    ();
use Test::More;

our @EXPORT_OK = qw(descriptors_of memory_kib need_descriptors);

# The field is VmRSS for the present size, or VmHWM for the peak.
sub memory_kib ($pid, $field) {
    open my $status, '<', "/proc/$pid/status" or die "/proc/$pid/status: $!";
    my ($kib) = map { /\A$field:\s+(\d+) kB/ } readline $status;
    return $kib // die "no $field for process $pid";
}

sub descriptors_of ($pid) {
    opendir my $directory, "/proc/$pid/fd" or die "/proc/$pid/fd: $!";
    return scalar grep { /\A\d+\z/ } readdir $directory;
}

# Core Perl cannot raise its own limit, so a shell does it and starts this test again.
sub need_descriptors ($count) {
    return if POSIX::sysconf(POSIX::_SC_OPEN_MAX) >= $count;
    plan skip_all => "needs $count descriptors" if $ENV{LINUX_EVENT_TEST_RESTARTED}++;
    my @perl = ($^X, map { "-I$_" } grep { !ref } @INC);
    exec 'sh', '-c', 'ulimit -n "$1"; shift; exec "$@"', 'sh', $count, @perl, $0, @ARGV or die "exec: $!";
}

1;

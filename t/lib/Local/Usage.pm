package Local::Usage;

# What a process holds, read from /proc.

use v5.36;

use Exporter qw(import);

our @EXPORT_OK = qw(descriptors_of memory_kib);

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

1;

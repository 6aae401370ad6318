package Local::Seccomp;

# Makes the kernel refuse one system call to this process, as a container's profile does.

use v5.36;

use Config   qw(%Config);
use Exporter qw(import);

our @EXPORT_OK = qw(forbid);

# These calls are recent enough to have one number on every architecture.
my %NUMBER = (io_uring_setup => 425, io_uring_enter => 426, pidfd_open => 434);
my ($PRCTL) = $Config{archname} =~ /\Ax86_64/ ? 157 : $Config{archname} =~ /\Aaarch64/ ? 167 : ();

my ($SET_NO_NEW_PRIVS, $SET_SECCOMP,   $MODE_FILTER) = (38,   22,   2);
my ($LOAD,             $JUMP_IF_EQUAL, $RETURN)      = (0x20, 0x15, 0x06);
my ($FAIL, $ALLOW) = (0x5_0000, 0x7fff_0000);

# False if this system has no seccomp filters.
sub forbid ($call, $errno) {
    my $filter = pack '(S C C L)*', $LOAD, 0, 0, 0, $JUMP_IF_EQUAL, 0, 1, $NUMBER{$call},
        $RETURN, 0, 0, $FAIL | $errno, $RETURN, 0, 0, $ALLOW;
    my $program = pack 'S x6 P', 4, $filter;
    return
           $PRCTL
        && syscall($PRCTL, $SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0
        && syscall($PRCTL, $SET_SECCOMP, $MODE_FILTER, $program) == 0;
}

1;

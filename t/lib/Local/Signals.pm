package Local::Signals;

# Shorthands for the tests of Signal, and a view of the kernel's signal masks.

use v5.36;

use Exporter qw(import);
use Linux::Event::Kernel::Signal;
use POSIX ();

our @EXPORT_OK = qw(blocked_signals mask_in signalfd_count subscribe with_blocked);

sub subscribe ($loop, $signals, $callback = sub { }, %options) {
    Linux::Event::Kernel::Signal->new(loop => $loop, signals => $signals, on_signal => $callback, %options);
}

# The blocked signals that the text of a /proc status file shows, ascending, in one string.
sub mask_in ($status) {
    my ($hex) = $status =~ /^SigBlk:\s*([0-9a-f]+)$/m or die "no signal mask in: $status";
    my @bits  = reverse split //, unpack 'B*', pack 'H*', $hex;
    return join ' ', grep { $bits[$_ - 1] } 1 .. @bits;
}

sub blocked_signals () {
    open my $status, '<', '/proc/thread-self/status' or die "status: $!";
    return mask_in(join '', readline $status);
}

sub with_blocked ($number, $code) {
    my $signals = POSIX::SigSet->new($number);
    POSIX::sigprocmask(POSIX::SIG_BLOCK, $signals) or die "sigprocmask: $!";
    $code->();
    POSIX::sigprocmask(POSIX::SIG_UNBLOCK, $signals) or die "sigprocmask: $!";
}

sub signalfd_count () {
    scalar grep { (readlink($_) // '') =~ /\[signalfd\]/ } glob '/proc/self/fd/*';
}

# Whatever ran the test may have left it a mask.
POSIX::sigprocmask(POSIX::SIG_SETMASK, POSIX::SigSet->new) or die "sigprocmask: $!";

1;

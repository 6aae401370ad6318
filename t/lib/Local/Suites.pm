package Local::Suites;

# Running test files that other projects wrote.

use v5.36;

use Exporter qw(import);
use File::Spec;
use Local::Program;

our @EXPORT_OK = qw(can_isolate run_file);

# Brings up the loopback device (SIOCSIFFLAGS), and runs its arguments.
my $LOOPBACK_UP = <<'PERL';
socket my $socket, 2, 2, 0 or die "socket: $!";
ioctl $socket, 0x8914, my $request = pack 'Z16 s x22', 'lo', 1 or die "ioctl: $!";
exec @ARGV or die "exec: $!";
PERL

# A network of its own: whatever a file tries, it reaches nothing but itself.
my @ISOLATED = ('unshare', $> == 0 ? '-n' : '-rn', $^X, '-e', $LOOPBACK_UP, '--');

sub can_isolate () {
    return state $can = !(Local::Program->start(@ISOLATED, 'true')->finish)[0];
}

# Returns `passed`, `skipped` or `failed`, the number of checks, and the output.
sub run_file ($directory, $file, @switches) {
    my @include = map { '-I' . File::Spec->rel2abs($_) } grep { !ref } @INC;
    my @command = ('env', '-C', $directory, qw(timeout -k 5 180), $^X, @switches, @include, $file);
    my ($status, $output) = Local::Program->start(can_isolate() ? @ISOLATED : (), @command)->finish;
    my ($planned) = $output =~ /^1\.\.(\d+)/m;
    my $has_failed = $status || !defined $planned || $output =~ /^not ok(?!.*# TODO)/m;
    return ($has_failed ? 'failed' : $planned ? 'passed' : 'skipped',
        scalar(() = $output =~ /^ *ok /mg), $output);
}

1;

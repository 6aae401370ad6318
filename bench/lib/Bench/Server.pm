package Bench::Server;

use v5.36;

use IO::Socket::INET;
use List::Util qw(sum0);
use POSIX      ();
use Socket     qw(IPPROTO_TCP TCP_NODELAY);

my $STARTUP_SECONDS = 30;

# An alarm outlives exec, so a server also ends if its benchmark was killed.
my $LIFETIME_SECONDS = 1800;

sub start ($class, $program) {
    pipe my $from_child, my $to_parent or die "pipe: $!\n";
    my $pid = fork // die "fork: $!\n";
    if (!$pid) {
        alarm $LIFETIME_SECONDS;
        my $served = eval { _serve($program, $to_parent); 1 } or warn $@;
        POSIX::_exit($served ? 0 : 1);
    }
    close $to_parent;
    my $self = bless { pid => $pid, owner => $$, output => $from_child }, $class;

    vec(my $readable = '', fileno $from_child, 1) = 1;
    my $line = select($readable, undef, undef, $STARTUP_SECONDS) > 0 ? readline $from_child : undef;
    ($self->{port}) = ($line // '') =~ /(\d+)\s*\z/ or die "the server did not announce its port\n";
    return $self;
}

sub _serve ($program, $to_parent) {
    return $program->(sub ($port) {
        syswrite $to_parent, "$port\n";
    }) if ref $program eq 'CODE';
    open STDOUT, '>&', $to_parent or die "dup: $!\n";
    exec { $program->[0] } @$program or die "$program->[0]: $!\n";
}

sub pid  ($self) { $self->{pid} }
sub port ($self) { $self->{port} }

sub connect ($self) {
    my $socket = IO::Socket::INET->new(PeerAddr => '127.0.0.1', PeerPort => $self->{port}) or die "$@\n";
    setsockopt $socket, IPPROTO_TCP, TCP_NODELAY, 1 or die "TCP_NODELAY: $!\n";
    return $socket;
}

# /proc/PID/schedstat covers the main thread alone, so this adds up the tasks.
sub cpu_seconds ($self) {
    my @tasks = glob "/proc/$self->{pid}/task/*/schedstat" or die "no schedstat for process $self->{pid}\n";
    return sum0(map { (_fields($_))[0] } @tasks) / 1e9;
}

sub cpu_seconds_during ($self, $code) {
    my $before = $self->cpu_seconds;
    $code->();
    return $self->cpu_seconds - $before;
}

sub resident_bytes ($self) { resident_bytes_of($self->{pid}) }

sub resident_bytes_of ($pid) { (_fields("/proc/$pid/statm"))[1] * POSIX::sysconf(POSIX::_SC_PAGESIZE()) }

sub _fields ($path) {
    open my $file, '<', $path or die "$path: $!\n";
    return split ' ', readline $file;
}

sub stop ($self) {
    return if $self->{owner} != $$ || $self->{stopped}++;
    local ($?, $!) = (0, 0);
    kill KILL => $self->{pid};
    waitpid $self->{pid}, 0;
    return;
}

sub DESTROY ($self) { $self->stop }

1;

__END__

=head1 NAME

Bench::Server - a server child on loopback, and what it costs

=head1 DESCRIPTION

L<Bench::Harness/start_server> returns one of these. The server runs in its own
process, so its CPU time and memory exclude the load generator's. It is killed
when the object goes, and ends by itself after half an hour.

=head1 METHODS

=head2 start

    my $server = Bench::Server->start(sub ($ready) { ...; $ready->($port); ... });
    my $server = Bench::Server->start([$program, @arguments]);

Forks and waits for the port. Code passes its port to C<$ready>. A program is
run without a shell, and ends its first line of output with the port.

=head2 pid, port

The child's process id, and its port on 127.0.0.1.

=head2 connect

A new blocking TCP connection to the server, with C<TCP_NODELAY>.

=head2 cpu_seconds

The CPU time that the server's live threads have used, from F<schedstat>.

=head2 cpu_seconds_during

    my $seconds = $server->cpu_seconds_during($code);

The CPU time that the server used while C<$code> ran here.

=head2 resident_bytes

The server's resident memory. The function C<resident_bytes_of($pid)> reads
that of any process.

=head2 stop

Kills and reaps the child. A second call does nothing.

=cut

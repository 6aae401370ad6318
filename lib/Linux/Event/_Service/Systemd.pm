package Linux::Event::_Service::Systemd;

# The service manager's two protocols: sd_listen_fds(3) and sd_notify(3).

use v5.36;

use Fcntl  qw(F_SETFD FD_CLOEXEC);
use Socket qw(AF_UNIX MSG_NOSIGNAL SOCK_DGRAM pack_sockaddr_un);

use Linux::Event::_Core::Handles qw(open_socket);

our $VERSION = '0.300';

my $FIRST_FD = 3;

# The variables are deleted, so that no child takes them for its own.
sub take_sockets () {
    my ($pid, $count) = map { _number($_) } delete @ENV{qw(LISTEN_PID LISTEN_FDS)};
    delete $ENV{LISTEN_FDNAMES};
    return if $pid != $$;
    my @handles;
    for my $fd ($FIRST_FD .. $FIRST_FD + $count - 1) {
        push @handles, open_socket($fd, '&=');
        fcntl $handles[-1], F_SETFD, FD_CLOEXEC;
    }
    return @handles;
}

sub new ($class) {
    my ($name, $pid, $microseconds) = delete @ENV{qw(NOTIFY_SOCKET WATCHDOG_PID WATCHDOG_USEC)};
    my ($path) = ($name // '') =~ m{\A([/@].+)\z}s;
    return bless {
        address  => $path && pack_sockaddr_un($path =~ s/\A@/\0/r),
        watchdog => _number($pid // $$) == $$ ? _number($microseconds) / 1e6 : 0,
    }, $class;
}

# Seconds within which the manager expects WATCHDOG=1, or 0.
sub watchdog ($self) { $self->{watchdog} }

sub notify ($self, @assignments) {
    my $address = $self->{address} or return;
    my $socket;
    my $is_sent = socket($socket, AF_UNIX, SOCK_DGRAM, 0)
        && send($socket, join("\n", @assignments), MSG_NOSIGNAL, $address);
    warn "cannot tell NOTIFY_SOCKET of $assignments[0]: $!\n" if !$is_sent;
    return;
}

sub _number ($text) { ($text // '') =~ /\A([0-9]{1,15})\z/ ? $1 : 0 }

1;

package Local::Subjects;

# The kinds of descriptor that the ordered-byte suite runs over.
#
#     each_subject 'a promise' => ['half_close'] => sub ($subject) {
#         my ($near, $far) = $subject->start(LINES, idle_timeout => 5);
#
# $near is the object under test, with the methods of Local::Recorder. $far is the other end and the
# holder of the Loop: see Local::FarEnd. Tests reach the other end through $far alone, so a new
# transport is one more row in @SUBJECTS, with a subclass of Local::FarEnd if it needs one.

use v5.36;

use Errno    qw(ECONNRESET EIO EPIPE);
use Exporter qw(import);
use Fcntl    qw(O_NOCTTY O_RDWR);
use POSIX    qw(:termios_h);
use Socket   qw(IPPROTO_TCP TCP_NODELAY);
use Test::More;

use Linux::Event::IO::Pipe;
use Linux::Event::IO::Sock::Stream;
use Linux::Event::IO::TTY;
use Local::Certificates qw(has_openssl);
use Local::FarEnd;
use Local::Recorder;
use Local::SecureEnd;
use Local::Test qw(exception tcp_pair unix_pair);

our @EXPORT_OK = qw(LINES each_subject pipe_pair pty_pair subject subjects);

my ($TIOCGPTN, $TIOCSPTLCK) = (0x80045430, 0x40045431);

# `open` makes the descriptors and returns the far end. `write_errors` lists the errnos that a write
# may meet once the far end has gone. `can` lists capabilities:
#
#   half_close  the far end can finish sending and still receive
#   tail        input that is still unread when the far end finishes is not lost
#   sees_end    the far end gets EOF when the near end finishes its output
#   direct      the far end receives without a turn of the near end's Loop
#   plain       no TLS: the handles carry the very bytes, and the object works unattached
#   socket      the near end is a Stream
#   split       each direction has its own descriptor
#   reset       the far end can reset the connection
my @SUBJECTS = (
    {
        name         => 'TCP socket',
        base         => 'Linux::Event::IO::Sock::Stream',
        kind         => 'stream-socket',
        can          => [qw(half_close tail sees_end direct plain socket reset)],
        write_errors => [EPIPE, ECONNRESET],
        open         => sub {
            my ($near, $far) = tcp_pair();
            setsockopt $_, IPPROTO_TCP, TCP_NODELAY, 1 or die "TCP_NODELAY: $!" for $near, $far;
            return Local::FarEnd->new(near => { fh => $near }, in => $far, out => $far);
        },
    },
    {
        name         => 'Unix socket',
        base         => 'Linux::Event::IO::Sock::Stream',
        kind         => 'stream-socket',
        can          => [qw(half_close tail sees_end direct plain socket)],
        write_errors => [EPIPE, ECONNRESET],
        open         => sub {
            my ($near, $far) = unix_pair();
            return Local::FarEnd->new(near => { fh => $near }, in => $far, out => $far);
        },
    },
    {
        name         => 'TLS',
        base         => 'Linux::Event::IO::Sock::Stream',
        kind         => 'stream-socket',
        can          => [qw(half_close tail sees_end direct socket reset)],
        write_errors => [EPIPE, ECONNRESET],
        open         => sub {
            my ($near, $far) = tcp_pair();
            setsockopt $_, IPPROTO_TCP, TCP_NODELAY, 1 or die "TCP_NODELAY: $!" for $near, $far;
            return Local::SecureEnd->new($near, $far);
        },
    },
    {
        name         => 'two pipes',
        base         => 'Linux::Event::IO::Pipe',
        kind         => 'pipe',
        can          => [qw(half_close tail sees_end direct plain split)],
        write_errors => [EPIPE],
        open         => sub {
            my ($read_fh, $out, $in, $write_fh) = (pipe_pair(), pipe_pair());
            my %near = (read_fh => $read_fh, write_fh => $write_fh);
            return Local::FarEnd->new(near => \%near, in => $in, out => $out);
        },
    },
    {
        name         => 'one PTY',
        base         => 'Linux::Event::IO::TTY',
        kind         => 'tty',
        can          => [qw(direct plain)],
        write_errors => [EIO],
        open         => sub {
            my ($slave, $master) = pty_pair();
            my %near = (fh => $slave, owns_handles => 1);
            return Local::FarEnd->new(near => \%near, in => $master, out => $master);
        },
    },
    {
        name         => 'two PTYs',
        base         => 'Linux::Event::IO::TTY',
        kind         => 'tty',
        can          => [qw(half_close sees_end direct plain split)],
        write_errors => [EIO, EPIPE],
        open         => sub {
            my ($read_fh, $out, $write_fh, $in) = (pty_pair(), pty_pair());
            my %near = (read_fh => $read_fh, write_fh => $write_fh, owns_handles => 1);
            return Local::FarEnd->new(near => \%near, in => $in, out => $out);
        },
    },
);
bless $_, __PACKAGE__ for @SUBJECTS;

# Some build containers have no pseudo-terminals.
@SUBJECTS = grep { $_->kind ne 'tty' } @SUBJECTS if exception(\&pty_pair);

@SUBJECTS = grep { $_->has('plain') } @SUBJECTS if !has_openssl();

sub LINES : prototype() { (framer => [Delimiter => "\n"]) }

# The subjects that have every capability named, and none that is named with a leading '!'.
sub subjects (@needs) {
    return grep {
        my $subject = $_;
        !grep { /\A!(.*)/ ? $subject->has($1) : !$subject->has($_) } @needs
    } @SUBJECTS;
}

sub subject ($name) {
    my ($subject) = grep { $_->name eq $name } @SUBJECTS;
    return $subject;
}

sub each_subject ($promise, @rest) {
    my ($test, $needs) = reverse @rest;
    local $Test::Builder::Level = $Test::Builder::Level + 1;
    for my $subject (subjects(@{ $needs // [] })) {
        subtest "$promise: $subject->{name}" => sub {
            my $error = exception(sub { $test->($subject) });
            fail "the test died: $error" if defined $error;
        };
    }
}

sub pipe_pair () {
    pipe my $read_end, my $write_end or die "pipe: $!";
    return ($read_end, $write_end);
}

# The slave and the master of a new pseudo-terminal that passes all bytes unchanged.
sub pty_pair () {
    my ($unlock, $number) = (pack('i', 0)) x 2;
    sysopen my $master, '/dev/ptmx', O_RDWR | O_NOCTTY or die "/dev/ptmx: $!";
    ioctl $master, $TIOCSPTLCK, $unlock or die "TIOCSPTLCK: $!";
    ioctl $master, $TIOCGPTN,   $number or die "TIOCGPTN: $!";
    my $path = '/dev/pts/' . unpack 'i', $number;
    sysopen my $slave, $path, O_RDWR | O_NOCTTY or die "$path: $!";

    my $settings = POSIX::Termios->new;
    $settings->getattr(fileno $slave) or die "tcgetattr: $!";
    $settings->$_(0) for qw(setiflag setoflag setlflag);
    $settings->setcc(VMIN,  1);
    $settings->setcc(VTIME, 0);
    $settings->setattr(fileno $slave, TCSANOW) or die "tcsetattr: $!";
    return ($slave, $master);
}

sub name         ($self) { $self->{name} }
sub base         ($self) { $self->{base} }
sub kind         ($self) { $self->{kind} }
sub write_errors ($self) { @{ $self->{write_errors} } }

sub has ($self, $capability) {
    return scalar grep { $_ eq $capability } @{ $self->{can} };
}

# A new subclass of the subject's class; the keys are those of Local::Recorder::subclass.
sub class ($self, %spec) { Local::Recorder::subclass($self->base, %spec) }

# New descriptors with no object on them yet, for tests that call `construct` themselves.
sub far ($self) { $self->{open}->() }

# An unattached object and its far end. Takes `class` or the keys of the `class` method, and
# constructor options.
sub make ($self, %options) {
    my %spec  = map { $_ => delete $options{$_} } grep { exists $options{$_} } qw(framer tuning methods bare);
    my $class = delete $options{class} // $self->class(%spec);
    my $far   = $self->far;
    return ($far->construct($class, %options), $far);
}

# As `make`, but attached and usable. `beside => $other_far` shares that one's Loop.
sub start ($self, %options) {
    my $neighbour = delete $options{beside};
    my ($near, $far) = $self->make(%options);
    $far->share_loop($neighbour) if $neighbour;
    $far->attach($near);
    return ($near, $far);
}

1;

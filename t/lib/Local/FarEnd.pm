package Local::FarEnd;

# The other end of an object under test, and the holder of that object's Loop.
#
# This class speaks on bare descriptors. One for another transport overrides the last section, and
# `construct` if the near end needs more options. "Turns" are always those of the near end's Loop.

use v5.36;

use Errno        qw(EAGAIN);
use IO::Handle   ();
use List::Util   qw(min);
use Scalar::Util qw(weaken);
use Socket       qw(SHUT_WR);
use Time::HiRes  ();

use Linux::Event::Loop;
use Local::Test qw(reset_connection wait_for);

my $FIONREAD = 0x541B;

# A terminal shows at most 4095 unread bytes, however many are on their way.
my $VISIBLE_BYTES = 4000;

# `near` holds the constructor options for the near end's handles; `in` and `out` are this end's.
sub new ($class, %fields) {
    $_->blocking(0) for grep { defined } @fields{qw(in out)};
    return bless { loop => Linux::Event::Loop->new, received => '', %fields }, $class;
}

## The near end

sub near_options ($self) { %{ $self->{near} } }
sub near_read    ($self) { $self->{near}{fh} // $self->{near}{read_fh} }
sub near_write   ($self) { $self->{near}{fh} // $self->{near}{write_fh} }

# 'open' or 'closed' if both of the near end's handles are; otherwise which one is still open.
sub near_handles ($self) {
    my ($reads, $writes) = map { defined fileno $_ } $self->near_read, $self->near_write;
    return $reads ? ($writes ? 'open' : 'read only') : ($writes ? 'write only' : 'closed');
}

sub construct ($self, $class, %options) {
    my $near = $class->new($self->near_options, %options);
    weaken($self->{object} = $near);
    return $near;
}

sub attach ($self, $near) {
    $self->loop->add($near);
    return $self->turn_until(sub { $near->is_transport_ready });
}

## The Loop

sub loop       ($self)         { $self->{loop} }
sub share_loop ($self, $other) { $self->{loop} = $other->loop }
sub drop_loop  ($self)         { delete $self->{loop}; return }

sub turn_until ($self, $condition) {
    return wait_for($self->loop, sub { $self->pump; $condition->() });
}

# Enough turns for anything that is already on its way, before a test says that nothing came.
sub settle ($self) {
    for (1 .. 4) { $self->pump; $self->loop->poll }
    return;
}

sub await_event ($self, $event, $count = 1) {
    return $self->turn_until(sub { $self->{object}->count($event) >= $count });
}

sub await_input ($self, $length) {
    $self->turn_until(sub { length $self->{object}->input >= $length });
    return $self->{object}->input;
}

## Sending

# Takes no turn if the kernel has room, so a short string is then waiting for one read.
sub send ($self, $bytes) {
    my $visible = min($self->unread_by_near + length $bytes, $VISIBLE_BYTES);
    my $sent    = $self->offer($bytes);
    return wait_for($self, sub { $self->unread_by_near >= $visible }) if $sent == length $bytes;
    return $self->turn_until(sub { ($sent += $self->offer(substr $bytes, $sent, 1 << 16)) == length $bytes });
}

sub unread_by_near ($self) {
    my $count = pack 'i', 0;
    ioctl $self->near_read, $FIONREAD, $count or die "FIONREAD: $!";
    return unpack 'i', $count;
}

## Receiving. Nothing is read unless a test asks, so until then this is a stalled reader.

# All bytes so far, without a turn.
sub received ($self) {
    $self->collect;
    return $self->{received};
}

sub saw_eof ($self) {
    $self->collect;
    return $self->{eof};
}

# All bytes so far, once there are this many. `expect` takes turns and `arrives` takes none.
sub expect ($self, $length) {
    $self->turn_until(sub { $self->collect; length $self->{received} >= $length });
    return $self->{received};
}

sub arrives ($self, $length) {
    wait_for($self, sub { $self->collect; length $self->{received} >= $length });
    return $self->{received};
}

sub expect_eof ($self) {
    $self->turn_until(sub { $self->saw_eof });
    return $self->{received};
}

# Has the near end write until exactly $pending bytes (4096 or more) are queued. Returns all it wrote.
sub clog ($self, $pending = 5000) {
    my ($near, $written, $serial) = ($self->{object}, '', 0);
    until ($near->pending_bytes) {
        my $chunk = sprintf('%015d|', $serial++) x 256;
        $near->write($chunk);
        $written .= $chunk;
    }
    my $filler = '.' x ($pending - $near->pending_bytes);
    $near->write($filler);
    return $written . $filler;
}

# Takes turns until the kernel, which frees room for a while by itself, accepts no more of the queue.
sub await_stall ($self) {

    # A terminal may gain room without waking epoll, so progress is the test, and not writability.
    return $self->turn_until(sub {
        my $pending = $self->{object}->pending_bytes;
        $self->loop->run_once(100);
        return $self->{object}->pending_bytes == $pending;
    });
}

## What a transport overrides

# Does this end's own work, such as its half of a handshake, without waiting.
sub pump ($self) { return }

# Lets `wait_for` wait on this end alone.
sub run_once ($self, $milliseconds) {
    $self->pump;
    Time::HiRes::sleep($milliseconds / 10_000);
    return;
}

# Sends what can be sent now and returns the count.
sub offer ($self, $bytes) {
    local $SIG{PIPE} = 'IGNORE';
    return syswrite($self->{out}, $bytes) // ($! == EAGAIN ? 0 : die "the far end cannot write: $!");
}

# Adds what can be read now to `received`, and sets `eof`. A PTY master reports EOF as an error.
sub collect ($self) {
    until ($self->{eof}) {
        my $count = sysread $self->{in}, my $bytes, 1 << 16;
        last                        if !defined $count && $! == EAGAIN;
        $self->{received} .= $bytes if $count;
        $self->{eof} = !$count;
    }
    return;
}

# Makes the near end see EOF. A hang-up wipes a terminal's unread input, so that is read first.
sub finish ($self) {
    my $out = $self->{out};
    return shutdown $out, SHUT_WR if -S $out;
    $self->turn_until(sub { !$self->unread_by_near }) if -c $out;
    return CORE::close $out;
}

# Goes away as a reader, which for a shared descriptor is altogether.
sub stop_reading ($self) { CORE::close $self->{in} }

sub reset ($self) { reset_connection($self->{in}) }

1;

package Local::SecureEnd;

# The far end of a TLS subject: another Stream, on a Loop of its own that turns only when pumped.

use v5.36;

use parent 'Local::FarEnd';

use IO::Select ();
use Linux::Event::IO::Sock::Stream;
use Linux::Event::TLS   ();
use Local::Certificates qw(self_signed);
use Local::Test         qw(reset_connection wait_for);
use Scalar::Util        qw(weaken);

sub _identity () { state $identity = self_signed('far.test') }

sub new ($class, $near, $far) {
    my $self = $class->SUPER::new(
        near     => { fh => $near },
        in       => $far,
        out      => $far,
        own_loop => Linux::Event::Loop->new
    );
    weaken(my $weak = $self);
    $self->{stream} = Linux::Event::IO::Sock::Stream->new(
        loop      => $self->{own_loop},
        fh        => $far,
        transport =>
            Linux::Event::TLS->server(_identity()->%*, handshake_timeout => 0, shutdown_timeout => 0),
        on_data  => sub ($, $bytes) { $weak->{received} .= $bytes },
        on_error => sub (@) { },
        on_eof   => sub ($) { $weak->{eof} = 1 },
        on_close => sub ($) { $weak->{eof} = 1 },
    )->pause_read;
    return $self;
}

sub near_options ($self) {
    my @keys = (
        server_name       => 'far.test',
        ca_file           => _identity()->{cert_file},
        handshake_timeout => 0,
        shutdown_timeout  => 0
    );
    return ($self->SUPER::near_options, transport => Linux::Event::TLS->client(@keys));
}

# The server's last flight, its session ticket, is out of the way before a test begins.
sub attach ($self, $near) {
    $self->SUPER::attach($near);
    $self->turn_until(sub { $self->{stream}->is_transport_ready });
    return $self->settle;
}

sub pump ($self) { $self->{own_loop}->poll }

sub send ($self, $bytes) {
    my $before = $self->unread_by_near;
    $self->{stream}->write($bytes);
    return $self->turn_until(sub { !$self->{stream}->pending_bytes }) if $self->{stream}->pending_bytes;
    return wait_for($self, sub { $self->unread_by_near > $before || !length $bytes });
}

sub offer ($self, $bytes) {
    $self->pump;
    return 0 if $self->{stream}->pending_bytes;
    $self->{stream}->write($bytes);
    return length $bytes;
}

# A turn of any Loop writes held output, so none is taken while nothing has arrived.
sub collect ($self) {
    $self->{stream}->resume_read;
    $self->pump while IO::Select->new($self->{own_loop}->poll_fd)->can_read(0);
    $self->{stream}->pause_read;
    return;
}

sub finish       ($self) { $self->{stream}->end }
sub stop_reading ($self) { $self->{stream}->close }
sub reset        ($self) { reset_connection($self->{in}); $self->{stream}->close }

1;

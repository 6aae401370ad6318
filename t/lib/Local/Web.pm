package Local::Web;

# A web server in this process, and a client that sends it raw bytes.

use v5.36;

use Exporter qw(import);
use IO::Socket::INET;
use Linux::Event::Loop;
use Linux::Event::Web::Server;
use Local::Test qw(patience wait_for);

our @EXPORT_OK = qw(frame get serve);

alarm 10 * patience();
$SIG{PIPE} = 'IGNORE';    ## no critic (RequireLocalizedPunctuationVars)

sub serve ($app, %options) {
    my $loop = Linux::Event::Loop->new;
    my $server =
        Linux::Event::Web::Server->new(loop => $loop, host => '127.0.0.1', port => 0, app => $app, %options);
    return ($server, $loop);
}

sub get ($target = '/', @fields) { join "\r\n", "GET $target HTTP/1.1", 'Host: here', @fields, '', '' }

# A client's WebSocket frame with this first byte.
sub frame ($first, $payload) {
    my ($length, $mask) = (length $payload, 'mask');
    my $size = $length < 126 ? chr(128 | $length) : $length < 65_536 ? pack('Cn', 254, $length) : pack 'CQ>',
        255, $length;
    return chr($first) . $size . $mask . ($payload ^. substr $mask x ($length / 4 + 1), 0, $length);
}

sub client ($class, $server, $bytes = '') {
    my $socket = IO::Socket::INET->new(PeerAddr => '127.0.0.1', PeerPort => $server->port)
        or die "connect: $@";
    $socket->blocking(0);
    return bless({ socket => $socket, loop => $server->loop, input => '' }, $class)->send($bytes);
}

sub socket ($self) { $self->{socket} }

sub send ($self, $bytes) {
    my $sent = 0;
    until ($sent == length $bytes) {
        $sent += syswrite($self->{socket}, $bytes, 1 << 20, $sent) // ($!{EAGAIN} ? 0 : die "write: $!\n");
        $self->{loop}->run_once(1) if $sent < length $bytes;
    }
    return $self;
}

# Reads what there is. True once the server has ended the connection.
sub has_ended ($self) {
    until ($self->{end}) {
        my $count = sysread $self->{socket}, $self->{input}, 1 << 20, length $self->{input};
        last if !defined $count && $!{EAGAIN};
        $self->{end} = defined $count ? $count ? '' : 'EOF' : 'reset';
    }
    return $self->{end};
}

# Lets the server act on all that has been sent, and returns the input that has not been taken.
sub settle ($self) {
    $self->{loop}->run_once(5) for 1 .. 4;
    $self->has_ended;
    return $self->{input};
}

# Returns the rest of the input. `has_ended` then says how it ended.
sub rest ($self) {
    wait_for $self->{loop}, sub { $self->has_ended };
    return substr $self->{input}, 0, length $self->{input}, '';
}

sub take ($self, $count) {
    wait_for $self->{loop}, sub { $self->has_ended || length $self->{input} >= $count };
    return substr $self->{input}, 0, $count, '';
}

sub through ($self, $end) {
    wait_for $self->{loop}, sub { $self->has_ended || index($self->{input}, $end) >= 0 };
    my $at = index $self->{input}, $end;
    return $at < 0 ? die "the connection ended after '$self->{input}'\n" : $self->take($at + length $end);
}

# A hash with status, and each field by its lower-case name.
sub head ($self) {
    my ($line, @fields) = split /\r\n/, $self->through("\r\n\r\n");
    my %head = (status => $line =~ m{\AHTTP/1\.1 (\d{3}) } ? $1 : die "bad status line '$line'\n");
    /\A(.+?): (.*)\z/ and $head{ lc $1 } = join ', ', $head{ lc $1 } // (), $2 for @fields;
    return \%head;
}

# The same, with the body.
sub response ($self) {
    my $head = $self->head;
    return { %$head, body => $self->take($head->{'content-length'}) } if defined $head->{'content-length'};
    return { %$head, body => $self->rest }                            if !$head->{'transfer-encoding'};
    my ($body, $size) = ('');
    do {
        $size = hex $self->through("\r\n") =~ s/\r\n//r;
        $body .= $self->take($size);
        die "a chunk does not end in CRLF\n" if $self->take(2) ne "\r\n";
    } while $size;
    return { %$head, body => $body };
}

# The first byte and the payload of a server's WebSocket frame.
sub next_frame ($self) {
    my ($first, $length) = unpack 'CC', $self->take(2);
    $length = $length == 126 ? unpack 'n', $self->take(2) : unpack 'Q>', $self->take(8) if $length > 125;
    return [$first, $self->take($length)];
}

1;

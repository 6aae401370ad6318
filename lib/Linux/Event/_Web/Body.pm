package Linux::Event::_Web::Body;

# Sends a body that is a handle, or an object with `getline`, as fast as the client takes it.

use v5.36;

use IO::Handle   ();
use Scalar::Util qw(blessed reftype weaken);

use Linux::Event::Kernel::Timer ();
use Linux::Event::_Core::Native ();

our $VERSION = '0.300';

my $PIECE_SIZE      = 64 << 10;
my $PIECES_PER_TURN = 16;

# How long to wait for a body that has nothing yet, and no way to say when it will.
my $POLL_INTERVAL = 0.005;

sub send ($exchange, $body) {
    die "invalid response: the body must be an array, a handle, or an object with getline\n"
        if !(blessed $body ? $body->can('getline') : ref $body eq 'GLOB');
    my $self = $exchange->{source} = bless { exchange => $exchange, body => $body }, __PACKAGE__;
    weaken $self->{exchange};
    my $connection = $exchange->connection // return $exchange->finish;

    if (my $size = !$connection->transport && _size_as_file($body)) {
        $connection->sendfile($body, offset => tell $body, length => $size)
            if $exchange->start([], $size) && $exchange->connection;
        return $exchange->finish;
    }

    # A body that fails at once can still be answered with 500.
    my $first = $self->_next_piece;
    my $has_more =
        defined $first
        ? $exchange->start([$first], $Linux::Event::_Web::Exchange::STREAMED)
        : $exchange->start([],       0) && 0;
    return $has_more ? $self->_pump : $exchange->finish;
}

# What is left of a regular file whose bytes reach the reader unchanged; otherwise false. A file that the
# kernel makes up has no blocks, and its size is a guess.
sub _size_as_file ($body) {
    return 0 if reftype $body ne 'GLOB' || Linux::Event::_Core::Native::is_indirect($body);
    return 0 if blessed $body && $body->can('getline') != \&IO::Handle::getline;
    return 0 if !defined Linux::Event::_Core::Native::descriptor_of($body);
    return 0 if grep { !/\A(?:unix|perlio|stdio)\z/ } PerlIO::get_layers($body);
    my ($size, $blocks) = (stat $body)[7, 12];
    return -f _ && $blocks && $size > tell $body ? $size - tell $body : 0;
}

sub _next_piece ($self) {
    local $/ = \$PIECE_SIZE;
    my $piece = $self->{body}->getline;
    return defined $piece ? "$piece" : undef;
}

sub _pump ($self) {
    my ($exchange, $sent) = ($self->{exchange}, 0);
    for (1 .. $PIECES_PER_TURN) {
        my $connection = $exchange->connection // return $exchange->finish;
        return $self->{is_blocked} = 1 if $connection->is_write_blocked;
        my $piece = $self->_next_piece // return $exchange->finish;
        $_->_write_body($piece) for $exchange->connection // ();
        $sent += length $piece;
    }
    weaken $self;
    my %resumption = (after => $sent ? 0 : $POLL_INTERVAL, on_timer => sub ($) { $self && $self->_resume });
    return $self->{timer} = Linux::Event::Kernel::Timer->new(loop => $exchange->loop, %resumption);
}

sub _resume ($self) {
    my $exchange = $self->{exchange} // return;
    return $exchange->attempt(sub ($) { $self->_pump });
}

sub on_drain ($self) { delete $self->{is_blocked} && $self->_resume }
sub on_close ($self) { $self->{exchange}->finish }

sub on_end ($self) {
    local ($@, $?) = ('', 0);
    $_->cancel for $self->{timer} // ();
    my $body = $self->{body};
    return if blessed $body && !$body->can('close');
    return eval { $body->close; 1 } || $self->{exchange}->report("the body's close died: $@");
}

1;

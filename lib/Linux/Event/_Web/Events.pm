package Linux::Event::_Web::Events;

# Turns the events of a Stream into a WebSocket's callbacks and operations. Only `on_message` is called
# by the Loop directly.

use v5.36;

use List::Util   qw(any);
use Scalar::Util qw(blessed);

use Linux::Event::_Core::Callbacks qw(find_callbacks);
use Linux::Event::_Core::Native
    qw(call call_runtime callback_meta private_get private_hash set_callbacks table);
use Linux::Event::_Core::Refusal      qw(refuse);
use Linux::Event::_Operation::Start   qw(closed_error operation);
use Linux::Event::_Operation::Waiters ();
use Linux::Event::_Stream::Class      ();

our $VERSION = '0.300';

my @CALLBACKS     = call_runtime('websocket.callback_names')->@*;
my %TYPE_OF_FAULT = (frame => 'framing', handshake => 'connect', ping => 'timeout');

# With `pull`, reading stops once unread messages take this much. Each costs some memory even if empty.
my $READ_AHEAD   = 64 << 10;
my $MESSAGE_COST = 128;

sub table_for ($class, $options) {
    my $callbacks = find_callbacks($class, $options, @CALLBACKS);
    refuse('pull cannot be combined with on_message') if $options->{pull} && $options->{on_message};
    return table(
        { callbacks => $callbacks },
        on_protocol => \&_opened,
        on_message  => $options->{pull} ? \&_keep_message : $callbacks->{on_message},
        on_drain    => \&_drained,
        on_error    => \&_failed,
        on_close    => \&_closed,
    );
}

sub equip ($socket, $table, $options) {
    set_callbacks($socket, $table);
    Linux::Event::_Core::Native::data($socket, $options->{data});
    private_hash($socket)->@{qw(messages backlog)} = ([], 0) if $options->{pull};
    return;
}

sub update_reading ($socket) {
    my $state   = private_hash($socket);
    my $is_full = $state->{is_paused} || ($state->{backlog} // 0) > $READ_AHEAD;
    if   ($is_full && !$state->{is_closing}) { call($socket, 'stream.pause_read') }
    else                                     { call($socket, 'stream.resume_read') }
    return $socket;
}

my %START = (
    recv    => \&_start_recv,
    ready   => \&_start_ready,
    drained => \&_start_drained,
    closed  => \&_start_closed
);

sub wait_for ($socket, $name, $tail) {
    my $state = private_hash($socket);
    $state->{waiters} //= Linux::Event::_Operation::Waiters->new;
    return operation($socket->loop, $name, $tail,
        sub ($operation, $) { $START{$name}->($socket, $state, $operation) });
}

sub _start_ready ($socket, $state, $operation) {
    return $operation->done($socket)                                  if $state->{has_opened};
    return $operation->fail($state->{error} // closed_error('ready')) if $socket->is_terminal;
    return $state->{waiters}->add(ready => $operation);
}

sub _start_drained ($socket, $state, $operation) {
    return $operation->fail($state->{error} // closed_error('drained')) if $socket->is_terminal;
    return $operation->done if $state->{has_opened} && !$socket->is_write_blocked;
    return $state->{waiters}->add(drained => $operation);
}

sub _start_closed ($socket, $state, $operation) {
    return $state->{waiters}->add(closed => $operation) if !$socket->is_terminal;
    return $state->{error} ? $operation->fail($state->{error}) : $operation->done(_closure($socket)->@[0, 1]);
}

sub _start_recv ($socket, $state, $operation) {
    refuse('recv requires pull => 1')                 if !$state->{messages};
    refuse('a recv is already pending')               if $state->{waiters}->has('recv');
    return $state->{waiters}->add(recv => $operation) if !$state->{messages}->@* && !$socket->is_terminal;
    return _answer_recv($socket, $state, $operation, 'done');
}

sub _answer_recv ($socket, $state, $operation, $done) {
    my $message = shift $state->{messages}->@*
        // return $state->{error} ? $operation->fail($state->{error}) : $operation->done;
    $state->{backlog} -= $MESSAGE_COST + length $message->[0];
    $socket->loop->defer(sub (@) { update_reading($socket) })
        if $socket->is_read_paused && !$state->{messages}->@*;
    return $operation->$done(@$message);
}

sub _keep_message ($socket, @message) {
    my $state = private_hash($socket);
    push $state->{messages}->@*, \@message;
    $state->{backlog} += $MESSAGE_COST + length $message[0];
    my ($operation) = $state->{waiters} ? $state->{waiters}->take('recv') : ();
    return _answer_recv($socket, $state, $operation, 'done_now') if $operation && $operation->is_pending;
    return $state->{backlog} > $READ_AHEAD && update_reading($socket);
}

sub _opened ($socket) {
    my $state = private_hash($socket);
    $state->{has_opened} = 1;
    $_->done(ready => $socket) for $state->{waiters} // ();
    my $on_open = callback_meta($socket)->{callbacks}{on_open};
    my $result  = $on_open && $on_open->($socket);
    _follow($socket, $result) if blessed $result && $result->can('AWAIT_ON_READY');

    # Sends that waited for the handshake have gone to the stream.
    $_->done('drained') for grep { $_ && !$socket->is_write_blocked } $state->{waiters};
    return;
}

# An `async` on_open lasts as long as it runs. If it fails, so does the connection.
sub _follow ($socket, $awaitable) {
    my $settle = sub (@) {
        my $ready = $awaitable;
        undef $awaitable;
        local $@ = undef;
        return if $ready->AWAIT_IS_CANCELLED || eval { $ready->AWAIT_GET; 1 };
        my $failure = $@;
        return if $socket->is_terminal && $failure isa Linux::Event::Error;
        $socket->close(1011);
        warn ref($socket) . ": on_open failed: $failure" =~ s/\n?\z/\n/r;
    };
    return $awaitable->AWAIT_IS_READY ? $settle->() : $awaitable->AWAIT_ON_READY($settle);
}

sub _drained ($socket) {
    $_->done('drained') for private_get($socket, 'waiters') // ();
    $_->($socket) for callback_meta($socket)->{callbacks}{on_drain} // ();
    return;
}

sub _failed ($socket, $error) {
    my $state = private_hash($socket);
    my ($code) = _closure($socket)->@*;

    # Once the closing handshake is over, it does not matter how the connection ends.
    return if $code != 1006;
    return _report($socket, $state, $error);
}

sub _report ($socket, $state, $error) {
    $state->{error} = $error;
    my $on_error = callback_meta($socket)->{callbacks}{on_error};
    return $on_error->($socket, $error) if $on_error;
    return if $state->{waiters} && any { $state->{waiters}->has($_) } qw(recv ready closed drained);
    return Linux::Event::_Stream::Class::warn_of_stream_error($socket, $error) if !$state->{server};
    return warn ref($socket) . " to $state->{server} failed, and has no on_error: $error\n";
}

sub _closed ($socket) {
    my ($state, $on_close) = (private_hash($socket), callback_meta($socket)->{callbacks}{on_close});
    my ($code, $reason, $operation, $fault) = _closure($socket)->@*;
    local $@ = undef;
    my $is_reported = eval {
        my %fault =
            (type => $TYPE_OF_FAULT{ $operation // 'frame' }, operation => $operation, message => $fault);
        _report($socket, $state, Linux::Event::Error->new(%fault)) if defined $fault && !$state->{error};
        1;
    };
    my $exception = $@;
    if (my $waiters = $state->{waiters}) {
        my $error = $state->{error};
        $waiters->fail($_, $error) for qw(ready drained), $error ? qw(recv closed) : ();
        $waiters->done('recv');
        $waiters->done(closed => $code, $reason);
    }
    $on_close->($socket, $code, $reason) if $on_close;
    die $exception                       if !$is_reported;
    return;
}

sub _closure ($socket) { call($socket, 'websocket.closure') }

1;

package Local::Random::Streams;

# Pairs of byte streams for Local::Random::World. Each end writes numbered lines to the other, so
# whatever has arrived must be the start of what was sent, under any framer and through any transition.

use v5.36;

use Linux::Event::IO::Pipe;
use Linux::Event::IO::Sock::Listener;
use Linux::Event::TLS   ();
use Local::Certificates qw(has_openssl self_signed);
use Local::Recorder;
use Local::Test qw(unix_pair wait_for);

my ($STREAM, $LISTENER, $PIPE) = map { "Linux::Event::IO::$_" } qw(Sock::Stream Sock::Listener Pipe);
my $IDENTITY = has_openssl() && self_signed('localhost');

sub _called ($name, $note = sub (@) { }) {
    return $name => sub ($self, @arguments) {
        my ($world, $actor) = $self->data->@*;
        $note->($world, $actor, @arguments) if !$world->{is_over};
        $world->called($actor, $name);
    };
}

sub _receive ($world, $actor, $bytes) {
    $world->fault("$actor->{name}: input after EOF") if $actor->{calls}{on_eof};
    $world->fault("$actor->{name}: bytes came out of order")
        if substr($actor->{in}->$*, 0, length $bytes, '') ne $bytes;
}

sub _at_eof ($world, $actor) {
    $world->fault("$actor->{name}: a second EOF") if $actor->{calls}{on_eof};
    $world->fault("$actor->{name}: EOF before its time")
        if length $actor->{in}->$* && !$actor->{pair}{is_cut};
}

sub _at_error ($world, $actor, $error) {
    $world->fault("$actor->{name}: $error") if !$actor->{pair}{is_cut} && !$world->{may_fail};
    $actor->{pair}{is_cut} = 1;
}

my @LIFECYCLE = (
    _called(on_eof   => \&_at_eof),
    _called(on_error => \&_at_error),
    map { _called($_) } qw(on_drain on_close)
);
my @FRAMED = (
    _called(on_message  => sub ($world, $actor, $line) { _receive($world, $actor, "$line\n") }),
    _called(on_messages => sub ($world, $actor, $lines) { _receive($world, $actor, "$_\n") for @$lines }),
);
my @WATERMARKS = (high_watermark => 2000, low_watermark => 500);
my @VARIANTS   = (
    [methods => { @LIFECYCLE, _called(on_data => \&_receive) }, tuning => { @WATERMARKS, read_size => 4001 }],
    [methods => { @LIFECYCLE, @FRAMED }, framer => [Line => last_line => 0]],
    [
        methods => { @LIFECYCLE, @FRAMED },
        framer  => ['Delimiter', "\n"],
        tuning  => { message_batch_size => 3 }
    ],
);
my %CLASSES = map {
    my $base = $_;
    ($base => [map { Local::Recorder::subclass($base, bare => 1, @$_) } @VARIANTS])
} $STREAM, $PIPE;

# The bytes are noted first, since a callback inside the call may write more.
sub _write ($world, $actor) {
    my $stream = $actor->{object};
    return if $actor->{has_ended} || $stream->is_terminal;
    my @lines = map { ++$actor->{lines} . 'x' x $world->pick((0, 3, 60) x 10, 5000, 150_000) } 0 .. rand 6;
    $actor->{out}->$* .= "$_\n" for @lines;
    return $stream->write(join '', map { "$_\n" } @lines) if @lines > 1 || !$stream->can('on_message');
    return $stream->send(@lines);
}

sub _end ($world, $actor) { $actor->{has_ended} = 1; $actor->{object}->end }

# After one of these, bytes may rightly be lost.
sub _cut ($world, $actor) {
    $actor->{pair}{is_cut} = 1;
    my $method = $world->pick(qw(close close close_read close_write detach set_deadline));
    $actor->{object}->$method($method eq 'set_deadline' ? (after => 0, operation => 'whim') : ());
    $actor->{is_ended} = $actor->{is_detached} = 1 if $method eq 'detach';
}

my @TUNINGS = (
    (map { [write_coalescing => $_] } qw(replies turn off)),
    [@WATERMARKS],
    [read_budget_bytes => 3000],
    [idle_timeout      => 3600]
);
my @MOVES = (
    (\&_write) x 12,
    sub ($world, $actor) { rand() < 0.5 ? _end($world, $actor) : _cut($world, $actor) },
    sub ($world, $actor) { $actor->{object}->pause_read },
    (sub ($world, $actor) { $actor->{object}->resume_read }) x 2,
    (sub ($world, $actor) { $actor->{object}->transition_to($world->pick($actor->{classes}->@*)) }) x 2,
    sub ($world, $actor) { $actor->{object}->tune($world->pick(@TUNINGS)->@*) },
    sub ($world, $actor) { my $method = $world->pick(qw(pending_bytes fh state)); $actor->{object}->$method },
);

# Two actors. What one has sent and the other has not yet received is a string that they share.
sub _pair ($world, $name, $base) {
    my ($pair, @in_flight) = ({}, '', '');
    my @common = (pair => $pair, moves => \@MOVES, classes => $CLASSES{$base});
    return map { $world->new_actor($name, @common, in => \$in_flight[$_], out => \$in_flight[1 - $_]) } 0, 1;
}

sub _start ($world, $actor, $constructor, @options) {
    my $class = $world->pick($actor->{classes}->@*);
    $world->enlist($actor, $class->$constructor(loop => $world->{loop}, data => [$world, $actor], @options));
}

sub _over_unix ($world, $name = 'Unix Stream', @transports) {
    my @sockets = unix_pair();
    _start($world, $_, new => (fh => shift @sockets, splice @transports, 0, 2))
        for _pair($world, $name, $STREAM);
}

sub _over_tls ($world) {
    _over_unix(
        $world, 'TLS Stream',
        map { (transport => $_) } Linux::Event::TLS->server(%$IDENTITY),
        Linux::Event::TLS->client(server_name => 'localhost', ca_file => $IDENTITY->{cert_file})
    );
}

sub _over_pipes ($world) {
    my (@readers, @writers);
    pipe $readers[$_], $writers[$_] or die "pipe: $!" for 0, 1;
    _start($world, $_, new => (read_fh => shift @readers, write_fh => pop @writers))
        for _pair($world, 'Pipe', $PIPE);
}

sub _over_tcp ($world) {
    my ($client, $server) = _pair($world, 'TCP Stream', $STREAM);
    my $listener = $LISTENER->new(
        loop      => $world->{loop},
        host      => '127.0.0.1',
        port      => 0,
        stream    => { class => $world->pick($CLASSES{$STREAM}->@*), data => [$world, $server] },
        on_accept => sub ($listener, $stream) { $listener->close; $world->enlist($server, $stream) },
    );
    _start($world, $client, connect => (host => '127.0.0.1', port => $listener->port));
}

sub makers () { (\&_over_unix, \&_over_pipes, \&_over_tcp, $IDENTITY ? \&_over_tls : ()) x 2 }

# Ends every stream in good order. A pair that nobody has cut must deliver all its bytes, and close.
sub settle ($world) {
    my $streams = sub {
        grep { $_->{pair} } $world->{actors}->@*;
    };
    my $is_done = sub {
        my @open = grep { !$_->{pair}{is_cut} && !$_->{is_ended} } $streams->();
        for my $actor (@open) { _end($world, $actor); $actor->{object}->resume_read }
        return !@open;
    };
    wait_for $world->{loop}, $is_done if !$world->{may_fail};

    for my $actor ($streams->()) {
        $actor->{pair}{is_cut} ||= $world->{may_fail};
        $actor->{object}->close;
        $world->fault("$actor->{name}: bytes were lost")
            if !$actor->{pair}{is_cut} && length $actor->{in}->$*;
        my $closes = $actor->{calls}{on_close} // 0;
        $world->fault("$actor->{name}: on_close ran $closes times")
            if $closes != ($actor->{is_detached} ? 0 : 1);
    }
}

1;

package Linux::Event::Web::Socket;

# A Stream that speaks WebSocket, in a class of its own. `send_text` and `send_binary` are XS.

use v5.36;

use parent 'Linux::Event::_Core::Resource';

use Linux::Event::IO::Sock::Stream ();
use Linux::Event::Loop             ();
use Linux::Event::_Core::Native    qw(call call_runtime forward hide_imports private_get private_hash);
use Linux::Event::_Core::Options   qw(apply_common_options check_class_method pairs);
use Linux::Event::_Core::Refusal   qw(refuse);
use Linux::Event::_Web::Events     ();

our $VERSION = '0.300';

my @HANDSHAKE_VARIABLES = (
    qw(REQUEST_METHOD SERVER_PROTOCOL),
    map { "HTTP_$_" }
        qw(HOST UPGRADE CONNECTION ORIGIN SEC_WEBSOCKET_VERSION SEC_WEBSOCKET_KEY SEC_WEBSOCKET_PROTOCOL)
);
my %REFUSALS = (
    400 => ["This is not a valid WebSocket handshake.\n"],
    403 => ["This Origin may not open a WebSocket here.\n"],
    426 => [
        "This address speaks WebSocket, version 13.\n",
        Upgrade                 => 'websocket',
        Connection              => 'Upgrade',
        'Sec-WebSocket-Version' => 13
    ],
);

# The peer's pings are answered, so a server that never reads must meet a limit too.
my %CLIENT_TUNING = (write_timeout => 60, hold_input_above => 64 << 20);

forward(websocket => result => qw(is_open protocol));
forward(stream    => result => qw(is_read_paused is_terminal is_write_blocked pending_bytes state));
hide_imports();

sub accept ($class, $env = undef, @options) {
    check_class_method($class);
    my $options    = pairs(@options);
    my $connection = ref $env eq 'HASH' && $env->{'linux_event.connection'}
        or refuse('env must be the environment of a request to a Linux::Event::Web::Server');
    my %variables = map { $_ => "$env->{$_}" } grep { defined $env->{$_} } @HANDSHAKE_VARIABLES;
    my ($status, $proof, $protocol) = call_runtime('websocket.judge', \%variables, $options)->@*;
    my $callbacks = Linux::Event::_Web::Events::table_for($class, $options);
    if (my $refusal = $REFUSALS{$status}) {
        my ($text, @fields) = @$refusal;
        return [$status, ['Content-Type' => 'text/plain', @fields], [$text]];
    }

    # Middleware may yet put another response in the place of this one.
    private_hash($connection)->{upgrade} = sub ($self, $fields) {
        return 0 if !grep({ $_ eq $proof } @$fields) || !call($self, 'websocket.accept', $options, $protocol);
        Linux::Event::_Web::Events::equip(bless($self, $class), $callbacks, $options);
        return 1;
    };
    push $env->{'psgix.cleanup.handlers'}->@*, \&_forget_upgrade;
    my @choice = defined $protocol ? ('Sec-WebSocket-Protocol' => $protocol) : ();
    return [
        101, [Upgrade => 'websocket', Connection => 'Upgrade', 'Sec-WebSocket-Accept' => $proof, @choice], []
    ];
}

sub connect ($class, @options) {
    check_class_method($class);
    my $options = { pairs(@options)->%* };
    my ($url, $tls) = delete $options->@{qw(url tls)};
    my ($is_secure, $authority, $host, $port, $target) = _parse_url($url);
    refuse('tls requires a wss:// url') if defined $tls && !$is_secure;
    $options->{headers} = [map { $_ => $options->{headers}{$_} } sort keys $options->{headers}->%*]
        if ref $options->{headers} eq 'HASH';

    my $self = Linux::Event::IO::Sock::Stream->connect(
        host    => $host,
        port    => $port,
        tuning  => \%CLIENT_TUNING,
        on_data => sub (@) { },
        $is_secure                 ? (tls     => $tls // {})          : (),
        exists $options->{timeout} ? (timeout => $options->{timeout}) : (),
    );
    call($self, 'websocket.connect', $options, $authority, $target);
    my $callbacks = Linux::Event::_Web::Events::table_for($class, $options);
    Linux::Event::_Web::Events::equip(bless($self, $class), $callbacks, $options);
    private_hash($self)->{server} = $authority;
    return apply_common_options($self, $options);
}

sub ping ($self, $payload = '') { call($self, 'websocket.ping', $payload) }

# The peer's answer has to be read.
sub close ($self, $code = undef, $reason = undef) {
    call($self, 'websocket.close', $code // 1000, $reason // '');
    private_hash($self)->@{qw(is_paused is_closing)} = (0, 1);
    return call($self, 'stream.state') eq 'unattached'
        ? $self->abort
        : Linux::Event::_Web::Events::update_reading($self);
}

sub abort ($self) {
    call($self, 'stream.close');
    return $self;
}

sub pause_read ($self) {
    private_hash($self)->{is_paused} = 1;
    return Linux::Event::_Web::Events::update_reading($self);
}

sub resume_read ($self) {
    private_hash($self)->{is_paused} = 0;
    return Linux::Event::_Web::Events::update_reading($self);
}

sub recv    ($self, @tail) { Linux::Event::_Web::Events::wait_for($self, recv    => \@tail) }
sub ready   ($self, @tail) { Linux::Event::_Web::Events::wait_for($self, ready   => \@tail) }
sub drained ($self, @tail) { Linux::Event::_Web::Events::wait_for($self, drained => \@tail) }
sub closed  ($self, @tail) { Linux::Event::_Web::Events::wait_for($self, closed  => \@tail) }

sub loop ($self) { call($self, 'resource.last_loop') }
sub peer ($self) { call($self, 'stream.peer') }
sub last_error ($self) { private_get($self, 'error') }

# Its callbacks may hold the environment, which holds the connection.
sub _forget_upgrade ($env) {
    delete private_hash($_)->{upgrade} for $env->{'linux_event.connection'} // ();
    return;
}

sub _parse_url ($url) {
    my $host_syntax = qr/ \[ ([\da-f:.]+) \] | ([^\[\]\/?\#:@]+) /aix;
    my ($secure, $authority, $address, $name, $port, $path, $query) =
        ($url // '') =~ m{\A ws(s?):// ( (?:$host_syntax) (?: :(\d+) )? ) (/[^?\#]*)? (\?[^\#]*)? \z}aix
        or refuse('url must be ws://HOST[:PORT][/PATH] or wss://..., with no user name or fragment');
    return (
        $secure, $authority,
        $address // $name,
        $port    // ($secure ? 443 : 80),
        ($path // '/') . ($query // '')
    );
}

1;

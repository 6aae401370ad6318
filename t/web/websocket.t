use v5.36;

use Digest::SHA qw(sha1_base64);
use Linux::Event::Test::Clock;
use Linux::Event::Web::Socket;
use Scalar::Util qw(weaken);
use Test::More;

use lib 't/lib';
use Local::Certificates qw(has_openssl self_signed);
use Local::Test         qw(refused wait_for);
use Local::Web          qw(frame get serve);

my $SOCKET    = 'Linux::Event::Web::Socket';
my @HANDSHAKE = (
    'Upgrade: WebSocket',
    'Connection: keep-alive, Upgrade',
    'Sec-WebSocket-Version: 13',
    'Sec-WebSocket-Key: dGhlIHNhbXBsZSBub25jZQ==',
);

my ($socket, @events, %options);

sub echo ($self, $payload, $is_text) { $is_text ? $self->send_text($payload) : $self->send_binary($payload) }

sub recording ($events) {
    return (
        on_error => sub ($, $error) { push @$events, $error->type . '/' . $error->operation },
        on_close => sub ($, $code, $reason) { push @$events, "closed $code $reason" },
    );
}

sub app ($env) {
    return $SOCKET->accept(
        $env,
        on_open => sub ($self) { $socket = $self },
        $options{pull} ? () : (on_message => \&echo),
        recording(\@events), %options
    );
}

my ($server, $loop) = serve(\&app);

sub open_raw ($early = '', %given) {
    $_->isa($SOCKET) ? $_->abort : $_->close for $server->connections;
    ($socket, @events) = ();
    %options = %given;
    my $client = Local::Web->client($server, get('/', @HANDSHAKE) . $early);
    $client->head;
    wait_for $loop, sub { $socket };
    return $client;
}

sub closing ($events = \@events) {
    wait_for $loop, sub {
        grep { /\Aclosed/ } @$events;
    };
    return [@$events];
}

subtest 'the handshake' => sub {
    my $answer = sub ($given, @fields) {
        %options = %$given;
        return Local::Web->client($server, get('/', @fields))->head;
    };
    my $head = $answer->({ protocols => [qw(b a)] }, @HANDSHAKE, 'Sec-WebSocket-Protocol: a, b');
    is_deeply [$head->@{qw(status sec-websocket-accept sec-websocket-protocol connection)}],
        [101, 's3pPLMBiTxaQ9kYGzzhZRbK+xOo=', 'b', 'Upgrade'], 'is answered as in RFC 6455';
    is $socket->protocol, 'b', "with the server's first choice";

    is_deeply [$answer->({})->@{qw(status upgrade)}], [426, 'websocket'], 'an ordinary request';
    is_deeply [$answer->({}, map { s/13/8/r } @HANDSHAKE)->@{qw(status sec-websocket-version)}], [426, 13],
        'an old version';
    is $answer->({}, map { s/Key: ..../Key: /r } @HANDSHAKE)->{status}, 400, 'a short key';
    is $answer->({}, grep { !/Connection/ } @HANDSHAKE)->{status},      400, 'no Connection';
    for my $case (
        [101, 'https://HERE'],
        [101, 'http://here:80'],
        [403, 'http://there'],
        [403, 'http://here:81'],
        [403, 'http://here.there'],
        [403, 'null'],
        [101, 'http://there',  ['http://there']],
        [403, 'https://there', ['http://there']],
        [101, 'null',          '*'],
        )
    {
        my ($status, $origin, $origins) = @$case;
        is $answer->({ $origins ? (origins => $origins) : () }, @HANDSHAKE, "Origin: $origin")->{status},
            $status, "$status for $origin";
    }
};

subtest 'nothing is upgraded if middleware answers otherwise' => sub {
    my ($guarded, $guarded_loop) = serve(sub ($env) {
        $SOCKET->accept($env, data => $env);
        [401, [], []];
    });
    my $client = Local::Web->client($guarded, get('/', @HANDSHAKE) x 2);
    is $client->response->{status}, 401, 'still HTTP' for 1, 2;
    weaken(my $connection = ($guarded->connections)[0]);
    close $client->socket;
    ok wait_for($guarded_loop, sub { !$connection }), 'and the connection is freed';
};

subtest 'messages' => sub {
    my $client = open_raw(frame(0x81, 'early'));
    is_deeply $client->next_frame, [0x81, 'early'], 'one that came with the handshake';
    for my $size (0, 125, 126, 65_535, 65_536, 1_000_000) {
        my $bytes = substr "\xff\0ab\n" x 200_000, 0, $size;
        ok $client->send(frame(0x82, $bytes))->next_frame->[1] eq $bytes, "$size bytes";
    }
    $client->send(frame(0x01, "\xe2") . frame(0x89, 'hi') . frame(0x00, '') . frame(0x80, "\x98\xba"));
    is_deeply [$client->next_frame, $client->next_frame], [[0x8a, 'hi'], [0x81, "\xe2\x98\xba"]],
        'fragments around a ping';

    my @got;
    $client = open_raw(
        frame(0x81, "\xc3\xa9") . frame(0x82, "\xc3\xa9"),
        on_message => sub ($, @message) { push @got, \@message }
    );
    $socket->send_text("\xe9");
    is_deeply $client->next_frame, [0x81, "\xc3\xa9"], 'text is characters going out';
    is_deeply \@got, [["\xe9", 1], ["\xc3\xa9", 0]], 'and coming in';
    refused sub { $socket->send_binary("\x{263a}") }, 'byte string';
    refused sub { $socket->send_text("\x{d800}") },   'surrogate';
    refused sub { $socket->send_text(undef) },        'text must be a string';
    refused sub { $socket->ping('x' x 126) },         'at most 125 bytes';
    refused sub { $socket->close(1005) },             'code must be';
    refused sub { $socket->close(1000, 'x' x 124) },  'at most 123 bytes';
};

subtest 'a violation closes the connection as soon as it is seen' => sub {
    my @cases = (
        [1002, 'no mask',                     "\x81\x01a"],
        [1002, 'a reserved bit',              frame(0xc1, 'a')],
        [1002, 'an unknown opcode',           frame(0x83, 'a')],
        [1002, 'a stray continuation',        frame(0x80, 'a')],
        [1002, 'a message in another',        frame(0x01, 'a') . frame(0x81, 'b')],
        [1002, 'a fragmented ping',           frame(0x09, 'a')],
        [1002, 'a long ping',                 frame(0x89, 'a' x 126)],
        [1002, 'a padded length',             "\x82\xfe\0\1mask"],
        [1002, 'half a close code',           frame(0x88, 'a')],
        [1002, 'a reserved close code',       frame(0x88, pack 'n', 1006)],
        [1007, 'bad UTF-8',                   frame(0x81, "\xc0\x80")],
        [1007, 'a cut-off character',         frame(0x81, "\xe2\x98")],
        [1007, 'a bad first fragment',        frame(0x01, "\xed\xa0")],
        [1007, 'a bad close reason',          frame(0x88, "\x03\xe8\xff")],
        [1009, 'a header above 16 MiB',       pack('CCQ>a4', 0x82, 255, 2**24 + 1, 'mask')],
        [1009, 'fragments above max_message', frame(0x02, 'abc') . frame(0x00, 'de'), max_message => 4],
    );
    for my $case (@cases) {
        my ($code, $name, $bytes, @given) = @$case;
        my $client = open_raw($bytes, @given);
        my ($first, $payload) = $client->next_frame->@*;
        is_deeply [$first, unpack('n', $payload), $client->rest], [0x88, $code, ''], "$code: $name";
        close $client->socket;
        like "@{ closing() }", qr{\Aframing/frame closed $code \w}, 'and the program is told';
    }
};

subtest 'closing' => sub {
    my $client = open_raw(frame(0x88, "\x0f\xa0bye"));
    is_deeply [$client->next_frame, $client->rest, closing()],
        [[0x88, "\x0f\xa0bye"], '', ['closed 4000 bye']], 'by the peer';
    ok !$socket->send_text('late') && !$socket->is_open, 'a late send is discarded';

    $client = open_raw(frame(0x88, ''));
    is_deeply [$client->next_frame, closing()], [[0x88, ''], ['closed 1005 ']], 'with no code';

    $client = open_raw();
    $socket->pause_read->close(1008, "\xe9");
    is_deeply $client->next_frame, [0x88, "\x03\xf0\xc3\xa9"], 'by the program';
    $client->send(frame(0x81, 'crossed') . frame(0x88, "\x03\xf0"));
    is_deeply closing(), ["closed 1008 \xe9"], 'which gets no further message';
    refused sub { $socket->send_text('late') }, 'the socket is closed';

    close open_raw()->socket;
    is_deeply closing(), ['closed 1006 '], 'with no Close frame';
};

subtest 'a peer that does not answer is dropped' => sub {
    my $clock  = Linux::Event::Test::Clock->new;
    my $client = open_raw();
    for (1, 2) {
        $clock->advance(30);
        is_deeply $client->next_frame, [0x89, ''], 'a ping every 30 s';
        $client->send(frame(0x8a, ''))->settle;
    }
    $socket->pause_read;
    for (1 .. 3) { $clock->advance(30); $client->next_frame }
    ok $socket->resume_read->is_open, 'it is not blamed while reading is paused';
    $clock->advance(30);
    $client->next_frame;
    $clock->advance(30);
    is_deeply closing(), ['timeout/ping', 'closed 1006 '], 'no answer to a ping';

    $client = open_raw();
    $socket->close;
    $client->next_frame;
    $clock->advance(5);
    is_deeply closing(), ['closed 1006 '], 'no answer to a Close';
};

subtest 'a peer that does not read meets backpressure, and then a limit' => sub {
    my $drains = 0;
    my $client = open_raw('', on_drain => sub ($) { $drains++ });
    1 while $socket->send_binary('x' x 100_000);
    ok wait_for($loop, sub { $client->has_ended; $drains }), 'on_drain';
    wait_for $loop, sub { $socket->send_binary('x' x 8_000_000); $socket->is_terminal };
    is_deeply \@events, ['output_limit/write', 'closed 1006 '], 'the limit';
};

subtest 'pull' => sub {
    my $client =
        open_raw(join('', map { frame(0x82, "$_" x 20_000) } 1 .. 9) . frame(0x88, "\x03\xe8"), pull => 1);
    wait_for $loop, sub { $socket->is_read_paused };
    my ($is_over, @got);
    $socket->recv(
        sub ($error, $payload = undef, $is_text = undef) {
            return $is_over = 1 if !defined $payload;
            push @got, substr $payload, 0, 1;
            $socket->recv(__SUB__);
        }
    );
    wait_for $loop, sub { $is_over };
    is "@got", '1 2 3 4 5 6 7 8 9', 'reads ahead a little, and recv gives every message and then undef';

    $client = open_raw('', pull => 1);
    my $first = $socket->recv(sub (@) { fail 'cancelled' });
    refused sub {
        $socket->recv(sub { });
    }, 'already pending';
    $first->cancel;
    $client->send(frame(0x81, 'kept'))->settle;
    $socket->recv(sub (@result) {
        @got     = @result;
        $is_over = 0;
    });
    wait_for $loop, sub { !$is_over };
    is_deeply \@got, [undef, 'kept', 1], 'cancelling loses nothing';
};

package Greeter {
    use parent -norequire, 'Linux::Event::Web::Socket';
    sub on_open    ($self)           { $self->send_text('hello') }
    sub on_message ($self, $text, $) { push $self->data->@*, $text; $self->close(4001) if $text eq 'hello' }
    sub on_close   ($self, $code, $) { push $self->data->@*, "closed $code" }
}

subtest 'the client' => sub {
    my $env;
    my $own = Linux::Event::Web::Server->new(
        loop => $loop,
        host => '127.0.0.1',
        port => 0,
        app  => sub { app($env = shift) }
    );
    %options = (protocols => ['b']);
    my $url    = 'ws://127.0.0.1:' . $own->port;
    my $client = Greeter->connect(
        loop      => $loop,
        url       => "$url?q",
        headers   => { 'X-A' => 1 },
        protocols => [qw(a b)],
        data      => []
    );
    ok $client->send_text('early'), 'may send before it is open';
    is_deeply [closing($client->data), $client->protocol], [['early', 'hello', 'closed 4001'], 'b'],
        'with methods as callbacks';
    is_deeply [$env->@{qw(REQUEST_URI HTTP_HOST HTTP_X_A)}], ['/?q', '127.0.0.1:' . $own->port, 1],
        'its request';

    $client = $SOCKET->connect(loop => $loop, url => $url, recording(\my @drained));
    wait_for $loop, sub { $client->is_open };
    $own->drain;
    is_deeply closing(\@drained), ['closed 1001 '], 'drain closes with 1001';

    refused sub { $SOCKET->connect(url => $_) }, 'url must be'
        for 'http://h/', 'ws://u@h/', 'ws://h/#f', "ws://h/a\r\nX: 1", undef;
    refused sub { $SOCKET->connect(url => $url, headers => [A => "1\r\nB: 2"]) }, 'CR, LF or NUL';
    refused sub { $SOCKET->connect(url => $url, tls     => {}) },                 'tls requires a wss:// url';
    refused sub { $SOCKET->connect(url => $url, origins => '*') },                'unknown options: origins';
};

subtest 'the client refuses a wrong answer' => sub {
    my @upgrade = (Upgrade => 'websocket', Connection => 'Upgrade');
    my $proof   = sub ($env) {
        'Sec-WebSocket-Accept' =>
            sha1_base64("$env->{HTTP_SEC_WEBSOCKET_KEY}258EAFA5-E914-47DA-95CA-C5AB0DC85B11") . '=';
    };
    my %answers = (
        'answered 404'    => sub ($env) { [404, [],                                        []] },
        'Accept is wrong' => sub ($env) { [101, [@upgrade, 'Sec-WebSocket-Accept' => 'x'], []] },
        'did not upgrade' => sub ($env) { [101, [$proof->($env)],                          []] },
        'subprotocol'     =>
            sub ($env) { [101, [@upgrade, $proof->($env), 'Sec-WebSocket-Protocol' => 'x'], []] },
        'extension' =>
            sub ($env) { [101, [@upgrade, $proof->($env), 'Sec-WebSocket-Extensions' => 'x'], []] },
    );
    for my $reason (sort keys %answers) {
        my $own = Linux::Event::Web::Server->new(
            loop => $loop,
            host => '127.0.0.1',
            port => 0,
            app  => $answers{$reason}
        );
        my $client =
            $SOCKET->connect(loop => $loop, url => 'ws://127.0.0.1:' . $own->port, recording(\my @seen));
        is_deeply closing(\@seen), ['connect/handshake', 'closed 1006 '], 'fails';
        like $client->last_error->message, qr/$reason/, $reason;
    }
    local $SIG{__WARN__} = sub ($text) { $answers{warning} = $text };
    my $own = Linux::Event::Web::Server->new(
        loop => $loop,
        host => '127.0.0.1',
        port => 0,
        app  => $answers{'answered 404'}
    );
    $SOCKET->connect(loop => $loop, url => 'ws://127.0.0.1:' . $own->port);
    wait_for $loop, sub { $answers{warning} };
    like $answers{warning}, qr/to 127\.0\.0\.1:\d+ failed, and has no on_error: .*404/,
        'and warns if nobody listens';
};

subtest 'over TLS, the client verifies the certificate' => sub {
    plan skip_all => 'needs openssl' if !has_openssl();
    my $files = self_signed('here', 'subjectAltName=IP:127.0.0.1');
    my $env;
    my $own = Linux::Event::Web::Server->new(
        loop => $loop,
        host => '127.0.0.1',
        port => 0,
        tls  => $files,
        app  => sub { app($env = shift) }
    );
    my $url = 'wss://127.0.0.1:' . $own->port;
    my $client =
        Greeter->connect(loop => $loop, url => $url, tls => { ca_file => $files->{cert_file} }, data => []);
    is_deeply closing($client->data),                  ['hello', 'closed 4001'], 'a trusted one';
    is_deeply [$env->@{qw(psgi.url_scheme psgix.io)}], ['https', undef],         'the environment';
    $SOCKET->connect(loop => $loop, url => $url, recording(\my @seen));
    like "@{ closing(\@seen) }", qr{\Atls/\w+ closed 1006}, 'an unknown one';
};

done_testing;

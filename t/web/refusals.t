use v5.36;

use Linux::Event::Test::Clock;
use Test::More;

use lib 't/lib';
use Local::Test qw(wait_for);
use Local::Web  qw(get serve);

my $calls = 0;
my ($server, $loop) = serve(sub ($env) {
    $calls++;
    [200, [], ['x' x ($env->{QUERY_STRING} || 0)]];
});

sub post   (@lines) { join "\r\n", 'POST / HTTP/1.1', 'Host: h', @lines }
sub chunks ($body)  { post('Transfer-Encoding: chunked', '', $body) }

my @cases = (
    [
        400,
        'Transfer-Encoding with Content-Length',
        post('Transfer-Encoding: chunked', 'Content-Length: 5', '', "0\r\n\r\n")
    ],
    [400, 'Transfer-Encoding in 1.0',   "POST / HTTP/1.0\r\nTransfer-Encoding: chunked\r\n\r\n0\r\n\r\n"],
    [400, 'chunked twice',              post('Transfer-Encoding: chunked, chunked', '', "0\r\n\r\n")],
    [400, 'an empty Transfer-Encoding', post('Transfer-Encoding:',                  '', '')],
    [400, 'differing lengths',          post('Content-Length: 1', 'Content-Length: 2',  '', 'ab')],
    (
        map { [400, "the length '$_'", post("Content-Length: $_", '', 'ab')] } '+1',
        '-1', '1, 2', '0x1', '', '1 1', '9' x 20
    ),
    (
        map { [400, "the chunk size '$_'", chunks("$_\r\na\r\n0\r\n\r\n")] } '',
        'g', '+1', '-1', '0x1', ' 1', '1 ', 'f' x 16, '1' . '0' x 16
    ),
    [400, 'a chunk that is too long',           chunks("1\r\nab\r\n0\r\n\r\n")],
    [400, 'a bare LF after a size',             chunks("1\na\r\n0\r\n\r\n")],
    [400, 'a bare LF in an extension',          chunks("1;x\ny\r\na\r\n0\r\n\r\n")],
    [400, 'a bare LF after data',               chunks("1\r\na\n0\r\n\r\n")],
    [400, 'a request as a trailer',             chunks("0\r\n" . get())],
    [400, 'white space before a colon',         get('/', 'X : 1')],
    [400, 'a folded line',                      get('/', 'X: 1', ' 2')],
    [400, 'white space before the first field', "GET / HTTP/1.1\r\n Host: h\r\n\r\n"],
    [400, 'a bare CR',                          get('/', "X: 1\r2")],
    [400, 'NUL in a field',                     get('/', "X: 1\0")],
    [400, 'NUL in the target',                  get("/\0")],
    [400, 'an encoded NUL in the path',         get('/a%00')],
    [400, 'no Host',                            "GET / HTTP/1.1\r\n\r\n"],
    [400, 'two of Host',                        get('/', 'Host: here')],
    [400, 'a Host that is no host',             "GET / HTTP/1.1\r\nHost: a/b\@c\r\n\r\n"],
    [400, 'a relative target',                  get('a')],
    [400, 'a TLS handshake',                    "\x16\x03\x01"],
    [417, 'an unknown expectation',             get('/', 'Expect: more')],
    [501, 'CONNECT',                            "CONNECT h:1 HTTP/1.1\r\nHost: h\r\n\r\n"],
    (
        map { [501, "the coding '$_'", post("Transfer-Encoding: $_", '', "0\r\n\r\n")] } 'gzip',
        'gzip, chunked', 'xchunked'
    ),
    [505, 'HTTP/2',                "GET / HTTP/2.0\r\n\r\n"],
    [431, 'a head above 64 KiB',   get('/', 'X: ' . 'x' x 65_536)],
    [431, '257 fields',            get('/', map { "F$_: 1" } 1 .. 256)],
    [431, 'endless trailers',      chunks("0\r\n" . "T: 1\r\n" x 20_000)],
    [414, 'a target above 64 KiB', get('/' . 'x' x 65_536)],
    [
        413,
        'a length above 256 MiB, before any body',
        post('Expect: 100-continue', 'Content-Length: ' . (2**28 + 1), '', '')
    ],
    [413, 'a chunk above 256 MiB, before its data', chunks("10000001\r\n")],
);

for my $case (@cases) {
    my ($status, $name, $request) = @$case;
    my $client = Local::Web->client($server, $request . get('/next'));
    is_deeply [$client->response->@{qw(status connection)}, $client->rest, $calls],
        [$status, 'close', '', 0], "$status: $name";
}

subtest 'limits can be set, and are exact' => sub {
    my ($small, $small_loop) = serve(sub ($) { [200, [], []] }, max_head => 100, max_body => 3);
    my %expected = (
        get('/', 'X: ' . 'x' x 65)               => 200,
        get('/', 'X: ' . 'x' x 66)               => 431,
        post('Content-Length: 3', '', 'abc')     => 200,
        post('Content-Length: 4', '', '')        => 413,
        chunks("2\r\nab\r\n1\r\nc\r\n0\r\n\r\n") => 200,
        chunks("2\r\nab\r\n2\r\n")               => 413,
    );
    is(Local::Web->client($small, $_)->head->{status}, $expected{$_}, "status $expected{$_}")
        for sort keys %expected;
};

subtest 'a request that is cut off gets 400, and never reaches the application' => sub {
    my $client = Local::Web->client($server, post('Content-Length: 9', '', 'half'));
    shutdown $client->socket, 1;
    is_deeply [$client->head->{status}, $calls], [400, 0], 'status';
};

subtest 'the answer reaches a client that sends its whole body before it reads' => sub {
    my $client = Local::Web->client($server, post('Content-Length: 999999999', '', ''));
    $client->send('x' x 1_000_000) for 1 .. 20;
    is $client->response->{status}, 413, 'status';
};

my $clock = Linux::Event::Test::Clock->new;

sub after ($seconds, $client) {
    $client->settle;
    $clock->advance($seconds);
    return $client->settle . ($client->has_ended // '');
}

sub fresh (%options) {
    serve(sub ($env) { [200, [], ['x' x ($env->{QUERY_STRING} || 0)]] }, %options);
}

subtest 'a head has 30 s, however it trickles' => sub {
    my $client = Local::Web->client($server, "GET / HTTP/1.1\r\n");
    is after(9.9, $client->send("X: $_\r\n")), '', 'waits' for 1 .. 3;
    $clock->advance(0.4);
    is $client->response->{status}, 408, 'then 408';
};

subtest 'a body may be silent for 60 s' => sub {
    my $client = Local::Web->client($server, post('Content-Length: 9', '', ''));
    is after(59, $client->send('x')), '', 'waits' for 1 .. 2;
    $clock->advance(1.1);
    is $client->response->{status}, 408, 'then 408';
};

subtest 'an idle connection is closed without an answer' => sub {
    my $client = Local::Web->client($server);
    is after(29, $client), '', 'a new one waits';
    $clock->advance(1.1);
    is $client->rest, '', 'for 30 s';

    $client = Local::Web->client($server, get());
    $client->response;
    is after(37, $client->send("\r\n")), '', 'a used one waits, and blank lines do not count' for 1 .. 2;
    $clock->advance(1.1);
    is $client->rest, '', 'for 75 s';
};

subtest 'a request that came while the Loop was held up is not blamed' => sub {
    my $client = Local::Web->client($server, "GET / HTTP/1.1\r\n");
    $client->settle;
    $client->send("Host: h\r\n\r\n");
    $clock->advance(100);
    is $client->response->{status}, 200, 'status';
};

subtest 'a refused client cannot stay for ever' => sub {
    my ($own, $own_loop) = fresh();
    my $client = Local::Web->client($own, "bad\r\n\r\n");
    $client->response;
    after(4, $client->send('more')) for 1 .. 7;
    is scalar $own->connections, 1, 'it may send for a while';
    after(4, $client->send('more'));
    ok wait_for($own_loop, sub { !$own->connections }), 'and is then closed';
};

subtest 'a client that never reads gets few of its requests served, holds up nobody, and is dropped' => sub {
    my $served = 0;
    my ($own, $own_loop) = serve(sub ($env) {
        $served++;
        [200, [], ['x' x ($env->{QUERY_STRING} || 0)]];
    });
    my $client = Local::Web->client($own, get('/?500000') x 1000);
    wait_for $own_loop, sub {
        grep { $_->pending_bytes > 1 << 20 } $own->connections;
    };
    my ($connection) = $own->connections;
    is(Local::Web->client($own, get())->response->{status}, 200, 'another is served');
    cmp_ok $served,                    '<', 50,      'requests';
    cmp_ok $connection->pending_bytes, '<', 2 << 20, 'memory';
    $clock->advance(59);
    $own_loop->run_once(5);
    ok !$connection->is_terminal, 'it has 60 s';
    wait_for $own_loop, sub { $clock->advance(2); $connection->is_terminal };
    is $connection->last_error->operation, 'write', 'and no more';
};

subtest 'a long download is not taken for idleness' => sub {
    my ($own, $own_loop) = fresh(write_timeout => 0);
    my $client = Local::Web->client($own, get('/?20000000'));
    wait_for $own_loop, sub {
        grep { $_->pending_bytes } $own->connections;
    };
    $clock->advance(200);
    $own_loop->run_once(5);
    is length $client->response->{body},         20_000_000, 'it arrives';
    is $client->send(get())->response->{status}, 200,        'and the connection goes on';
};

done_testing;

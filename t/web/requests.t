use v5.36;

use Digest::MD5 qw(md5_hex);
use File::Temp  qw(tempdir);
use IO::Socket::UNIX;
use Scalar::Util qw(weaken);
use Test::More;

use lib 't/lib';
use Local::Test qw(fd_count in_child refused wait_for);
use Local::Web  qw(get serve);

my @seen;
my ($server, $loop) = serve(sub ($env) {
    my $body = do { local $/ = undef; readline $env->{'psgi.input'} };
    push @seen, { $env->%{ grep { $_ ne 'psgix.io' } keys %$env }, body => $body // '' };
    return [200, [], [$env->{PATH_INFO}]];
});

sub seen_for ($request) {
    Local::Web->client($server, $request)->response;
    return pop @seen;
}

subtest 'the environment has what PSGI demands' => sub {
    my $client = Local::Web->client($server, get('/a%20b%2Fc%zz?x=%20', 'Content-Type: a/b', 'X-One: 1'));
    $client->response;
    my $env = pop @seen;
    is delete $env->{'linux_event.loop'},                    $loop,                     'the Loop';
    is delete($env->{'linux_event.connection'})->peer->port, $client->socket->sockport, 'the connection';
    ok delete($env->{'psgi.input'})->can('read'), 'input';
    is_deeply $env,
        {
        REQUEST_METHOD           => 'GET',
        SCRIPT_NAME              => '',
        PATH_INFO                => '/a b/c%zz',
        REQUEST_URI              => '/a%20b%2Fc%zz?x=%20',
        QUERY_STRING             => 'x=%20',
        SERVER_PROTOCOL          => 'HTTP/1.1',
        SERVER_NAME              => '127.0.0.1',
        SERVER_PORT              => $server->port,
        REMOTE_ADDR              => '127.0.0.1',
        REMOTE_PORT              => $client->socket->sockport,
        CONTENT_TYPE             => 'a/b',
        HTTP_HOST                => 'here',
        HTTP_X_ONE               => 1,
        body                     => '',
        'psgi.version'           => [1, 1],
        'psgi.url_scheme'        => 'http',
        'psgi.errors'            => \*STDERR,
        'psgix.cleanup.handlers' => [],
        (map { ("psgi.$_" => 0) } qw(multithread multiprocess run_once)),
        (
            map { $_ => 1 }
                qw(psgi.nonblocking psgi.streaming psgix.input.buffered psgix.harakiri psgix.cleanup)
        ),
        },
        'the rest';
};

subtest 'fields are joined, and those that could pose as others are dropped' => sub {
    my $env = seen_for(
        get('/', 'A: 1', 'Cookie: a', 'a: 2', 'cookie: b', 'X_Y: bad', 'Proxy: bad', 'Content_Length: 9'));
    is_deeply {
        $env->%{ grep { /\A(?:HTTP|CONTENT)_/ } keys %$env }
    }, { HTTP_A => '1, 2', HTTP_COOKIE => 'a; b', HTTP_HOST => 'here' }, 'variables';
    is scalar(grep { /\AHTTP_/ } keys seen_for(get('/', map { "F$_: 1" } 1 .. 255))->%*), 256,
        '256 fields are taken';
};

subtest 'other forms of target' => sub {
    is_deeply [seen_for(get('http://there:81/p?q'))->@{qw(HTTP_HOST REQUEST_URI PATH_INFO QUERY_STRING)}],
        ['there:81', '/p?q', '/p', 'q'], 'the absolute form outranks Host';
    is seen_for("OPTIONS * HTTP/1.1\r\nHost: h\r\n\r\n")->{REQUEST_URI}, '*', 'the asterisk';
};

subtest 'a connection is kept as its version and fields say' => sub {
    my %expected = (
        get()                                              => undef,
        get('/', 'Connection: TE, Close')                  => 'close',
        "GET / HTTP/1.0\r\n\r\n"                           => 'close',
        "GET / HTTP/1.0\r\nConnection: Keep-Alive\r\n\r\n" => 'keep-alive',
    );
    for my $request (sort keys %expected) {
        my $client = Local::Web->client($server, $request);
        is $client->response->{connection}, $expected{$request}, 'Connection';
        if (($expected{$request} // '') eq 'close') { is $client->rest, '', 'closed' }
        else { is $client->send(get('/again'))->response->{body}, '/again', 'open' }
    }
};

subtest 'pipelined requests are answered in order, even after the client has finished sending' => sub {
    my ($slow, $slow_loop) = serve(sub ($env) {
        my $response = [200, [], [$env->{PATH_INFO}]];
        return $env->{PATH_INFO} =~ /[37]/
            ? sub ($respond) {
            $env->{'linux_event.loop'}->defer(sub { $respond->($response) });
            }
            : $response;
    });
    my $client = Local::Web->client($slow, join "\r\n", map { get("/$_") } 1 .. 37);
    shutdown $client->socket, 1;
    is_deeply [map { $client->response->{body} } 1 .. 37], [map { "/$_" } 1 .. 37], 'bodies';
    is $client->rest, '', 'and then it closes';
};

subtest 'the application gets a whole body' => sub {
    my $post = "POST / HTTP/1.1\r\nHost: h\r\n";
    my $env =
        seen_for("${post}Transfer-Encoding: Chunked\r\n\r\n2;a=b\r\nhe\r\n3\r\nllo\r\n0\r\nT: 1\r\n\r\n");
    is_deeply [$env->@{qw(body CONTENT_LENGTH HTTP_TRANSFER_ENCODING HTTP_T)}], ['hello', 5, undef, undef],
        'chunked';

    @seen = ();
    my $client = Local::Web->client($server, "${post}Expect: 100-Continue\r\nContent-Length: 4\r\n\r\n");
    is $client->head->{status}, 100, 'Expect';
    $client->send('ab')->settle;
    is scalar @seen, 0, 'not called for half a body';
    $client->send('cd')->response;
    is pop(@seen)->{body}, 'abcd', 'called for all of it';
};

subtest 'a body above 1 MiB waits in an unlinked file' => sub {
    my ($files, $files_loop) = serve(sub ($env) {
        my $input = $env->{'psgi.input'};
        return [
            200,
            [],
            [
                fileno $input < 0 ? 'memory' : 'links ' . (stat $input)[3],
                ' ',
                Digest::MD5->new->addfile($input)->hexdigest
            ]
        ];
    });
    my $client = Local::Web->client($files);
    $client->send(get())->response;
    my $before = fd_count();
    for my $case ([1 << 20, 'memory'], [(1 << 20) + 1, 'links 0'], [3_000_000, 'links 0']) {
        my $body = substr join('', map { "$_\r\n" } 1 .. 500_000), 0, $case->[0];
        $client->send("PUT / HTTP/1.1\r\nHost: h\r\nContent-Length: $case->[0]\r\n\r\n$body");
        is $client->response->{body}, "$case->[1] " . md5_hex($body), "$case->[0] bytes";
    }
    is fd_count(), $before, 'the files are closed';
};

subtest 'nothing that an application does to its environment reaches the next request' => sub {
    my (@kept, $change, $snapshot);
    my ($meddled, $meddled_loop) = serve(sub ($env) {
        $snapshot = join ' ', ref $env, fileno $env->{'psgi.input'},
            map { ($_, ref $env->{$_} ? ref $env->{$_} : $env->{$_}) }
            qw(PATH_INFO psgi.streaming psgi.errors linux_event.loop),
            grep { exists $env->{$_} } qw(HTTP_X HTTP_Y extra QUERY_STRING);
        $change->($env) if $change;
        return [204, [], []];
    });
    my $client = Local::Web->client($meddled);
    $client->send(get('/plain'))->head;
    my $expected = $snapshot;
    my %changes  = (
        'other fields'      => sub ($env) { },
        'a new key'         => sub ($env) { $env->{extra} = 1 },
        'a key for another' => sub ($env) { $env->{extra} = \delete $env->{QUERY_STRING} },
        'new constants'     => sub ($env) { $env->@{qw(psgi.streaming psgi.errors)} = (0, []) },
        'a wide value'      => sub ($env) { $env->{PATH_INFO}                       = "\x{263a}" },
        'a reference'       => sub ($env) { $env->{PATH_INFO}                       = [] },
        'a read-only value' => sub ($env) { Internals::SvREADONLY($env->{PATH_INFO}, 1) },
        'no Loop'           => sub ($env) { undef $env->{'linux_event.loop'} },
        'a blessing'        => sub ($env) { bless $env, 'Blessed' },
        'closing its input' => sub ($env) { close $env->{'psgi.input'} },
        'keeping it'        => sub ($env) {
            push @kept, sub { $env->{PATH_INFO} }
        },
        'keeping a value' => sub ($env) {
            my $value = \$env->{PATH_INFO};
            push @kept, sub { $$value }
        },
        'keeping a copy' => sub ($env) {
            my $copy = $env->{PATH_INFO};
            push @kept, sub { $copy }
        },
        'keeping it weakly' => sub ($env) {
            weaken(my $weak = $env);
            push @kept, sub { $weak ? 'alive' : '/changed' }
        },
    );
    for my $name (sort keys %changes) {
        $change = $changes{$name};
        $client->send(get('/changed', 'X: 1', 'Y: 2'))->head;
        undef $change;
        $client->send(get('/plain'))->head;
        is $snapshot, $expected, $name;
    }
    is_deeply [map { $_->() } @kept], [('/changed') x 4], 'and what it keeps stays as it was';
};

subtest 'a Unix socket' => sub {
    my $path = tempdir(CLEANUP => 1) . '/socket';
    my $env;
    my $unix = Linux::Event::Web::Server->new(
        loop => $loop,
        unix => $path,
        app  => sub { $env = shift; [204, [], []] }
    );
    my $client = IO::Socket::UNIX->new(Peer => $path) or die "connect: $!";
    syswrite $client, get();
    wait_for $loop, sub { $env };
    is_deeply [$env->@{qw(SERVER_NAME SERVER_PORT REMOTE_ADDR)}], ['localhost', 0, ''],
        'has stand-ins for addresses';
};

subtest 'a server does not keep its Loop alive, with requests served or in progress' => sub {
    my $before = fd_count();
    my $responder;
    my ($brief, $brief_loop) = serve(sub ($env) {
        $env->{QUERY_STRING} ? sub { $responder = shift } : [200, [], []];
    });
    my @clients = map { Local::Web->client($brief, get($_)) } '/?later', '/';
    $clients[1]->response;
    wait_for $brief_loop, sub { $responder };
    @clients = ();
    weaken $brief_loop;
    is $brief_loop, undef,   'the Loop is freed';
    is fd_count(),  $before, 'and its descriptors';
    is_deeply [$responder->([200, [], ['late']])], [], 'a late response is discarded';
};

subtest 'bad options are refused' => sub {
    my $new = sub (@options) { Linux::Event::Web::Server->new(host => '127.0.0.1', port => 0, @options) };
    refused sub { $new->() },           'app is required';
    refused sub { $new->(app => 'x') }, 'app must be a coderef';
    refused sub {
        $new->(app => sub { }, max_head => 0);
    }, 'max_head must be a positive integer';
    refused sub {
        $new->(app => sub { }, head_timeout => -1);
    }, 'head_timeout must be';
    refused sub {
        $new->(app => sub { }, $_ => {});
    }, qr/\Anew\(\): unknown options: $_ at \Q${\__FILE__}\E/ for qw(stream colour);
};

subtest 'it needs no module outside core Perl' => sub {
    my ($status, $output) = in_child(<<~'END');
        use Linux::Event::Web::Server;
        use Linux::Event::Web::Socket;
        my @names = map { s{/}{::}gr =~ s/\.pm\z//r } grep { /\.pm\z/ && !m{\ALinux/Event} } keys %INC;
        require Module::CoreList;
        print grep { !Module::CoreList::is_core($_) } @names;
        END
    is "$status $output", '0 ', 'none is loaded';
};

done_testing;

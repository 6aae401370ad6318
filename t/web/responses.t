use v5.36;

use File::Temp ();
use Linux::Event::Test::Clock;
use Test::More;

use lib 't/lib';
use Local::Program;
use Local::Test qw(refused reset_connection wait_for);
use Local::Web  qw(get serve);

package Pieces {
    sub new     ($class, $next, $closed = \my $ignored) { bless { next => $next, closed => $closed }, $class }
    sub getline ($self)                                 { $self->{next}->() }
    sub close   ($self)                                 { $self->{closed}->$*++ }
}

package Text {
    use overload '""' => sub ($self, @) { $$self // die "no text\n" }, fallback => 1;
}

my ($app, $log);
my ($server, $loop) = serve(sub ($env) {
    open $env->{'psgi.errors'} = undef, '>', \($log = '') or die "open: $!";
    return $app->($env);
});

sub client_of ($answer, $request = get()) {
    $app = ref $answer eq 'CODE' ? $answer : sub ($) { $answer };
    return Local::Web->client($server, $request);
}

sub delayed ($start) {
    sub ($) { $start }
}

sub pieces (@pieces) {
    Pieces->new(sub { shift @pieces });
}

sub writer_and_client ($fields = [], $request = get()) {
    my $writer;
    my $client = client_of(
        delayed(sub ($respond) {
            $writer = $respond->([200, $fields]);
        }),
        $request
    );
    my $head = $client->head;
    return (do { my $only = $writer; undef $writer; $only }, $client, $head);
}

subtest 'a response gets Date and Content-Length' => sub {
    utf8::upgrade(my $latin = "\xe9");
    my $response =
        client_of(['299', [A => 1, A => bless \(my $text = 'two'), 'Text'], ['a', 1, $latin]])->response;
    like delete $response->{date}, qr/\A\w{3}, \d\d \w{3} \d{4} \d\d:\d\d:\d\d GMT\z/, 'Date';
    is_deeply $response, { status => 299, a => '1, two', 'content-length' => 3, body => "a1\xe9" },
        'the rest';
    is client_of([200, [date => 'own'], []])->response->{date}, 'own', "the application's Date stands";
    is client_of([200, [], [1 .. 500]])->response->{body}, join('', 1 .. 500), 'many pieces';
    is client_of([200, [Connection => 'close'], []])->rest =~ s/Date: .*\n//r,
        "HTTP/1.1 200 OK\r\nContent-Length: 0\r\nConnection: close\r\n\r\n", 'it may close the connection';
};

subtest 'HEAD, 204 and 304 have no body' => sub {
    my $head = "HEAD / HTTP/1.1\r\nHost: h\r\n\r\n";
    for my $case (
        [$head, [200, [],                      ['body']],       4],
        [$head, [200, ['Content-Length' => 9], []],             9],
        [$head, [200, [],                      pieces('body')], undef],
        [get(), [204, ['Content-Length' => 4], ['body']],       undef],
        [get(), [304, [],                      ['body']],       undef],
        )
    {
        my ($request, $response, $length) = @$case;
        my $client = client_of($response, $request);
        is_deeply [$client->head->@{qw(content-length transfer-encoding)}], [$length, undef],
            "$response->[0]: framing";
        $app = sub ($) { [200, [], ['next']] };
        is $client->send(get())->response->{body}, 'next', 'the next response follows at once';
    }
    unlike client_of([103, [], ['body']])->rest, qr/body|Length/, 'nor has 1xx';
};

subtest 'a body of unknown length is chunked, or ends with the connection in 1.0' => sub {
    is_deeply [client_of([200, [], pieces('a', '', 'bc')])->response->@{qw(transfer-encoding body)}],
        ['chunked', 'abc'], '1.1';
    my $old = "GET / HTTP/1.0\r\nConnection: keep-alive\r\n\r\n";
    is_deeply [client_of([200, [], pieces('a', 'bc')], $old)->response->@{qw(connection body)}],
        ['close', 'abc'], '1.0';
    my $own = [200, ['Transfer-Encoding' => 'chunked'], ["2\r\na", "b\r\n0\r\n\r\n"]];
    is client_of($own, $_)->response->{body}, 'ab', "the application's own chunks" for get(), $old;
};

subtest 'a handle is sent from where it stands' => sub {
    my $file = File::Temp->new;
    my $text = join '', map { "$_\r\n" } 1 .. 100_000;
    print {$file} $text;
    close $file or die "close: $!";
    my $send = sub ($mode, $source) {
        open my $handle, $mode, $source or die "open: $!";
        readline $handle;
        my $response = client_of([200, [], $handle])->response;
        ok !defined fileno $handle, 'the handle is closed';
        return $response;
    };
    my $response = $send->('<', "$file");
    ok $response->{body} eq substr($text, 3) && $response->{'content-length'},
        'a plain file, with its length';
    ok $send->('<:crlf', "$file")->{body} eq substr($text, 3) =~ tr/\r//dr, 'a layer is not bypassed';
    is $send->('<', \"one\ntwo")->{body}, 'two', 'a string';
    like $send->('<', '/proc/self/status')->{body}, qr/^Pid:\s+$$/m, 'a file with no true size';
};

subtest 'a body is pulled only as fast as the client reads, and closed when it leaves' => sub {
    my ($pulled, $closed) = (0, 0);
    my $client = client_of([200, [], Pieces->new(sub { $pulled++; 'x' x 65_536 }, \$closed)]);
    wait_for $loop, sub {
        grep { $_->is_write_blocked } $server->connections;
    };
    $loop->run_once(1) for 1 .. 100;
    cmp_ok my $stalled = $pulled, '<', 300, 'it waits';
    wait_for $loop, sub { sysread $client->socket, my $bytes, 1 << 20; $pulled > $stalled };
    reset_connection($client->socket);
    wait_for $loop, sub { $closed };
    is $closed, 1, 'closed once';
};

subtest 'a writer streams, says when to wait, and learns that its client left' => sub {
    my ($writer, $client) = writer_and_client();
    ok $writer->write($_), 'taken' for 'one', '';
    is $client->take(8), "3\r\none\r\n", 'sent at once';

    1 while $writer->write('x' x 100_000);
    my @events;
    $writer->drained(sub ($error) {
        push @events, $error // 'drained';
    });
    $writer->closed(sub ($error) {
        push @events, $error // 'closed';
    });
    wait_for $loop, sub { $client->has_ended; @events };
    close $client->socket;
    wait_for $loop, sub { @events == 2 };
    is_deeply \@events, [qw(drained closed)], 'both operations';
    ok !$writer->write('late') && !$writer->is_writable, 'later writes are discarded';
    $writer->drained(sub ($error) {
        push @events, $error->type;
    });
    wait_for $loop, sub { @events == 3 };
    is $events[2], 'closed', 'and waiting for room fails';
    undef $writer;
    is $log, '', 'and nothing is reported';

    ($writer, $client) = writer_and_client();
    $writer->close;
    is $client->take(5), "0\r\n\r\n", 'close ends the body';
    refused sub { $writer->write('x') }, 'the writer is closed';
};

subtest 'a silent stream ends when its client closes in good order' => sub {
    my $clock = Linux::Event::Test::Clock->new;
    my ($writer, $client) = writer_and_client();
    close $client->socket;
    ok wait_for($loop, sub { $clock->advance(1); !$writer->is_writable }), 'noticed with no write';
};

subtest 'the application may return an awaitable' => sub {
    plan skip_all => 'needs Future' if !eval { require Future; Future->VERSION(0.49) };
    my $later = sub ($result) {
        sub ($env) {
            $env->{'linux_event.loop'}->sleep(0.001)->then(sub { $result });
        }
    };
    is client_of(Future->done([200, [], ['now']]))->response->{body},             'now',   'a ready one';
    is client_of($later->(Future->done([200, [], ['later']])))->response->{body}, 'later', 'a pending one';
    is client_of($later->(Future->fail('no luck')))->response->{status},          500,     'one that fails';
    like $log, qr/no luck/, 'is reported';
};

subtest 'a delayed response may be an async sub' => sub {
    plan skip_all => 'needs Future' if !eval { require Future; Future->VERSION(0.49) };

    # As an async sub does, this lets go of its variables before its Future fails.
    my $failing = delayed(sub ($) { $loop->sleep(0.001)->then_fail("no luck\n") });
    is client_of($failing)->response->{status}, 500, 'one that fails gives a 500';
    like $log, qr/\AGET \/: the application died: no luck\n\z/, 'and its own reason, once';

    my $gate   = Future->new;
    my $client = client_of(delayed(sub ($respond) {
        $gate->then(sub { $respond->([200, [], ['kept']]); Future->done });
    }));
    wait_for $loop, sub { $client->settle; $log eq '' };
    $gate->done;
    is $client->response->{body}, 'kept', 'its Future is kept';

    my (@warnings, $has_ended);
    local $SIG{__WARN__} = sub ($warning) { push @warnings, $warning };
    my $endless = sub ($respond) {
        my $writer = $respond->([200, []]);
        $writer->write('x' x 30_000_000);
        $writer->closed(sub ($) { $has_ended = 1 });
        return $writer->drained->then(sub { $writer->close; Future->done });
    };
    $client = client_of(delayed($endless));
    my $head = '';
    wait_for $loop, sub { sysread $client->socket, $head, 1 };
    reset_connection($client->socket);
    wait_for $loop, sub { $has_ended };
    $loop->poll for 1 .. 3;
    is_deeply [$log, @warnings], [''], 'a client that leaves is not reported';
};

subtest 'a drain waits for an application whose client has left' => sub {
    plan skip_all => 'needs Future' if !eval { require Future; Future->VERSION(0.49) };
    for my $timeout (undef, 0.01) {
        my ($work, $is_drained);
        my ($server, $loop) = serve(sub ($) { $work = Future->new });
        my $client = Local::Web->client($server, get());
        wait_for $loop, sub { $work };
        reset_connection($client->socket);
        wait_for $loop, sub { !(() = $server->connections) };
        $server->drain($timeout ? (timeout => $timeout) : (), on_done => sub (@) { $is_drained = 1 });
        if (!$timeout) {
            $loop->poll for 1 .. 5;
            ok !$is_drained, 'not done while it runs';
            $work->done([200, [], []]);
        }
        wait_for $loop, sub { $is_drained };
        ok $is_drained, $timeout ? 'done at the timeout' : 'done when it has finished';
        $work->done([200, [], []]) if $timeout;
    }
};

subtest 'a program may exit with responses pending' => sub {
    my $program = Local::Program->perl('-Mv5.36', '-It/lib', '-MLocal::Web=get,serve', '-e', <<'PERL');
our @responders;
my ($server, $loop) = serve(sub ($) { sub ($respond) { push @responders, $respond } });
my @clients = map { Local::Web->client($server, get()) } 1 .. 20;
$loop->run_once until @responders == @clients;
say 'pending';
PERL
    is $program->line, "pending\n", 'it runs';
    is $program->line, undef,       'and ends with no warning';
};

subtest 'a fault before the head leaves gives a bare 500, and its reason goes to psgi.errors' => sub {
    my @cases = (
        ['died: secret', sub ($) { die "secret\n" }],
        ['died: secret', delayed(sub ($) { die "secret\n" })],
        ['secret',       [200, [],                                Pieces->new(sub { die "secret\n" })]],
        ['no text',      [200, [A => bless \my $nothing, 'Text'], []]],
        ['dropped its responder', delayed(sub ($) { })],
        [
            'dropped its responder',
            delayed(sub ($respond) {
                $loop->defer(sub { undef $respond });
            })
        ],
        (map { ['must be an array', $_] } undef, 'text', {}, [200, []], [200, {}, []]),
        (map { ['status',        [$_,  [], []]] } undef, 99, 1000, 200.5, "200 OK\r\nInjected: 1"),
        (map { ['CR, LF or NUL', [200, [A  => "1${_}Injected: 1"], []]] } "\r\n", "\n", "\r", "\0"),
        (map { ['not a token',   [200, [$_ => 1], []]] } "Injected: 1\r\nA", 'A B', ''),
        ['odd length',       [200, ['A'],            []]],
        ['undef',            [200, [A => undef],     []]],
        ['undef',            [200, [],               [undef]]],
        ['wide character',   [200, [A => "\x{10a}"], []]],
        ['wide character',   [200, [],               ["\x{263a}"]]],
        ['the body must be', [200, [],               'text']],
        (map { ['Content-Length', [200, ['Content-Length' => $_], ['abc']]] } 2, 4, -3, 'x'),
        ['Transfer-Encoding', [200, ['Transfer-Encoding' => 'chunked'], ['plain text']]],
    );
    for my $case (@cases) {
        my ($reason, $answer) = @$case;
        my $response = client_of($answer)->response;
        is join(' ', $response->@{qw(status body)}, sort keys %$response),
            "500 Internal Server Error\n body content-length content-type date status", 'a bare 500';
        like $log, qr{\AGET /: .*\Q$reason\E.*\n\z}, $reason;
    }
};

subtest 'a fault after the head has left cuts the connection so that the client can tell' => sub {
    my @cases = (
        ['dropped its writer', [],           sub ($writer) { }],
        ['wide character',     [],           sub ($writer) { $writer->write("\x{263a}"); $writer->close }],
        ['shorter', ['Content-Length' => 3], sub ($writer) { $writer->close }],
        ['longer',  ['Content-Length' => 3], sub ($writer) { $writer->write('abcd'); $writer->close }],
    );
    for my $case (@cases) {
        my ($reason, $fields, $misuse) = @$case;
        my ($writer, $client) = writer_and_client($fields);
        $misuse->($writer);
        undef $writer;
        is $client->rest, '', 'the body does not end';
        like $log, qr/\Q$reason/, $reason;
    }
    my $client = client_of(delayed(sub ($respond) {
        my $writer = $respond->([200, []]);
        $writer->write('a');
        die "halfway\n";
    }));
    like $client->rest, qr/\r\n1\r\na\r\n\z/, 'an exception';
    is $log, "GET /: the application died: halfway\n", 'is the reason given';

    (my $writer, $client) = writer_and_client([], "GET / HTTP/1.0\r\n\r\n");
    undef $writer;
    $client->rest;
    is $client->has_ended, 'reset', 'a body that ends with the connection gets a reset';
};

subtest 'psgix.io gives the application the socket' => sub {
    my $socket;
    my $client = client_of(
        sub ($env) {
            $socket = $env->{'psgix.io'};
            sub ($) { }
        },
        get() . 'early'
    );
    wait_for $loop, sub { $socket };
    $client->send(" and late\n")->settle;
    $socket->blocking(1);
    is readline($socket), "early and late\n", 'with all its input';
    print {$socket} 'raw';
    close $socket;
    is_deeply [$client->rest, $log], ['raw', ''], 'and the server adds nothing';

    $client = client_of(sub ($env) { my %copy = %$env; [200, [], ['copied']] }, get() x 2);
    is $client->response->{body}, 'copied', 'merely reading it takes nothing over' for 1, 2;
};

subtest 'cleanup handlers run once the response has left' => sub {
    for my $response ([200, [], ['body']], [200, [], pieces('body')]) {
        my ($client, @seen);
        my @handlers = (
            sub ($) { die "first\n" },
            sub ($env) { push @seen, $env->{PATH_INFO}, $client->response->{body} }
        );
        $client = client_of(sub ($env) {
            push $env->{'psgix.cleanup.handlers'}->@*, @handlers;
            $response;
        });
        $loop->turn(0.01) until @seen;
        is_deeply [@seen, $log], ['/', 'body', "GET /: a cleanup handler died: first\n"], 'each of them';
    }
};

subtest 'harakiri drains the server and stops the Loop' => sub {
    my ($own, $own_loop) = serve(sub ($env) {
        $env->{'psgix.harakiri.commit'} = 1;
        [200, [], ['last']];
    });
    my $client = Local::Web->client($own, get());
    $own_loop->run;
    is_deeply [$client->response->{body}, $own->state], ['last', 'closed'], 'after the response';
};

subtest 'drain closes idle connections, and lets requests finish' => sub {
    my $clock = Linux::Event::Test::Clock->new;
    my $respond;
    my ($own, $own_loop) = serve(sub ($env) {
        $env->{QUERY_STRING} ? sub { $respond = shift } : [200, [], []];
    });
    my ($idle, $running, $recent, $sending) = map { Local::Web->client($own, $_) } get(), get('/?later'), '',
        'GET / HT';
    $idle->response;
    wait_for $own_loop, sub { $respond && $own->connections == 4 };
    $clock->advance(1);
    $recent->send(get())->response;

    my $forced;
    $own->drain(timeout => 10, on_done => sub ($, $count) { $forced = $count });
    is $idle->rest,                                  '',      'an idle one closes';
    is $recent->send(get())->response->{connection}, 'close', 'one that was just answered may ask once more';
    is $sending->send("TP/1.1\r\nHost: h\r\n\r\n")->response->{connection}, 'close',
        'a request on its way is served';
    $respond->([200, [], ['done']]);
    is_deeply [$running->response->@{qw(connection body)}], ['close', 'done'], 'so is a running one';
    close $_->socket for $recent, $sending, $running;
    wait_for $own_loop, sub { defined $forced };
    is $forced, 0, 'none is forced';
};

done_testing;

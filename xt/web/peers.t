use v5.36;

use Future::AsyncAwait;
use Linux::Event::Web::Server;
use Linux::Event::Web::Socket;
use Test::More;

use lib 't/lib';
use Local::Certificates qw(self_signed);
use Local::Program;
use Local::Test qw(wait_for);

# Each peer echoes as a server. As a client it sends these three, checks the echoes, and closes with 4000.
my @MESSAGES = (["h\xe9llo \x{263a}", 1], ["\0\xff" x 10, 0], ['x' x 200_000, 1]);

my $MOJO = <<'END';
use Mojolicious::Lite -signatures;
use Mojo::Server::Daemon;
use Mojo::Util qw(encode);
my ($role, $url, $cert, $key) = @ARGV;
STDOUT->autoflush(1);
app->log->level('fatal');
if ($role eq 'server') {
    websocket '/' => sub ($c) {
        $c->tx->with_protocols('chat');
        $c->on($_ => do { my $type = $_; sub ($c, $payload) { $c->send({ $type => $payload }) } }) for qw(text binary);
    };
    my $listen = $url eq 'wss' ? "https://127.0.0.1?cert=$cert&key=$key" : 'http://127.0.0.1';
    say 'listening on 127.0.0.1 port ', (my $daemon = Mojo::Server::Daemon->new(app => app, listen => [$listen], silent => 1))->start->ports->[0];
    Mojo::IOLoop->start;
}
my @left = ([text => encode 'UTF-8', "h\xe9llo \x{263a}"], [binary => "\0\xff" x 10], [text => 'x' x 200_000]);
(my $agent = Mojo::UserAgent->new(ca => $cert))->websocket($url => ['chat'] => sub ($, $tx) {
    print $tx->protocol;
    for my $type (qw(text binary)) {
        $tx->on($type => sub ($, $payload) { print "@{ shift @left }" eq "$type $payload" ? ' same' : ' differs'; @left or $tx->finish(4000, 'done') });
    }
    Mojo::IOLoop->stream($tx->connection)->on(close => sub (@) { Mojo::IOLoop->stop });
    $tx->send({@$_}) for @left;
});
Mojo::IOLoop->start;
END

my $PYTHON = <<'END';
import asyncio, ssl, sys, websockets
role, url, cert, key = sys.argv[1:]

async def echo(socket, *_):
    async for message in socket:
        await socket.send([message[:3], message[3:]])

async def serve():
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER) if url == 'wss' else None
    if context:
        context.load_cert_chain(cert, key)
    server = await websockets.serve(echo, '127.0.0.1', 0, ssl=context, subprotocols=['chat'])
    print('listening on 127.0.0.1 port', list(server.sockets)[0].getsockname()[1], flush=True)
    await asyncio.Future()

async def talk():
    context = ssl.create_default_context(cafile=cert) if url.startswith('wss') else None
    async with websockets.connect(url, ssl=context, subprotocols=['chat']) as socket:
        print(socket.subprotocol, end='')
        await (await socket.ping(b'there?'))
        for message in ['h\xe9llo \u263a', b'\0\xff' * 10, 'x' * 200000]:
            await socket.send([message[:3], message[3:]])
            print(' same' if await socket.recv() == message else ' differs', end='')
        await socket.close(4000, 'done')

asyncio.run(serve() if role == 'server' else talk())
END

delete @ENV{ grep { /_proxy\z/i } keys %ENV };
my $loop  = Linux::Event::Loop->new;
my $files = self_signed('here', 'subjectAltName=IP:127.0.0.1');
my %peers = (Mojolicious => [$^X, '-e', $MOJO], Python => ['/usr/bin/python3', '-c', $PYTHON]);

sub send_as ($socket, $payload, $is_text) {
    $is_text ? $socket->send_text($payload) : $socket->send_binary($payload);
}

async sub echo ($socket) {
    while (my @message = await $socket->recv) {
        await $socket->drained if !send_as($socket, @message);
    }
}

for my $name (sort keys %peers) {
    for my $scheme (qw(ws wss)) {
        my $start = sub (@arguments) {
            Local::Program->start($peers{$name}->@*, @arguments, $files->@{qw(cert_file key_file)});
        };

        subtest "$name as the client, over $scheme" => sub {
            my @closed;
            my %options = (
                protocols => ['chat'],
                pull      => 1,
                on_open   => \&echo,
                on_close  => sub ($, @why) { @closed = @why }
            );
            my $server = Linux::Event::Web::Server->new(
                loop => $loop,
                host => '127.0.0.1',
                port => 0,
                tls  => $scheme eq 'wss' && $files,
                app  => sub ($env) { Linux::Event::Web::Socket->accept($env, %options) },
            );
            my $client = $start->(client => "$scheme://127.0.0.1:" . $server->port . '/');
            wait_for $loop, sub { @closed };
            is_deeply [$client->finish, @closed], [0, 'chat same same same', 4000, 'done'],
                'echoes, and the close';
        };

        subtest "$name as the server, over $scheme" => sub {
            my $server = $start->(server => $scheme);
            my $socket = Linux::Event::Web::Socket->connect(
                loop      => $loop,
                url       => "$scheme://127.0.0.1:" . $server->port,
                protocols => ['chat'],
                pull      => 1,
                $scheme eq 'wss' ? (tls => { ca_file => $files->{cert_file} }) : (),
            );
            is $socket->ready(timeout => 30)->get->protocol, 'chat', 'the subprotocol';
            $socket->ping('there?');
            send_as($socket, @$_) for @MESSAGES;
            is_deeply [map { [$socket->recv(timeout => 30)->get] } @MESSAGES], \@MESSAGES, 'echoes';
            is + ($socket->close(4000)->closed(timeout => 30)->get)[0], 4000, 'the close';
        };
    }
}

done_testing;

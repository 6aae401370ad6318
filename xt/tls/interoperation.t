use v5.36;
use lib 't/lib';

use Linux::Event::IO::Sock::Listener;
use Local::Certificates qw(self_signed);
use Local::Clients      qw(curl);
use Local::Loop         ();
use Local::Program;
use Local::Recorder;
use Local::Sockets qw(socket_path);
use Local::Test    qw(wait_for);
use Test::More;

my $identity = self_signed('localhost', 'subjectAltName=IP:127.0.0.1');
my ($cert, $key) = $identity->@{qw(cert_file key_file)};
my $LINES = Local::Recorder::subclass('Linux::Event::IO::Sock::Stream', framer => ['Line']);
my $loop  = Linux::Event::Loop->new;

for my $version (qw(1.2 1.3)) {
    my $flag = '-tls' . $version =~ tr/./_/r;

    subtest "openssl s_client talks to our server in TLS $version" => sub {
        my $stream;
        my $listener = Linux::Event::IO::Sock::Listener->new(
            loop      => $loop,
            host      => '127.0.0.1',
            port      => 0,
            stream    => { class => $LINES, tls => { %$identity, alpn => ['chat'] } },
            on_accept => sub ($, $accepted) { $stream = $accepted },
        );
        my @options = (
            qw(-quiet -verify_quiet -verify_return_error -alpn chat -servername localhost),
            $flag, -CAfile => $cert
        );
        my $client =
            Local::Program->start(qw(openssl s_client), @options, -connect => '127.0.0.1:' . $listener->port);
        $client->type("ping\n");
        wait_for $loop, sub { $stream && $stream->count('message') };
        $stream->end("pong\n");
        is_deeply [$client->finish], [0, "pong\n"], 'it verified us, and saw a clean end';
        is_deeply [$stream->events, $stream->tls_protocol, $stream->selected_alpn],
            ['message(ping)', "TLSv$version", 'chat'], 'our side';
    };

    subtest "our client talks to openssl s_server in TLS $version" => sub {
        my $path   = socket_path;
        my $server = Local::Program->start(
            qw(openssl s_server -rev -naccept 1), $flag,
            -unix => $path,
            -cert => $cert,
            -key  => $key
        );
        1 while ($server->line // die 'no server') !~ /\AACCEPT/;
        my $stream = $LINES->connect(
            loop => $loop,
            unix => $path,
            tls  => { server_name => '127.0.0.1', ca_file => $cert }
        );
        $stream->send('stressed');
        wait_for $loop, sub { $stream->events };
        is_deeply [$stream->events, $stream->tls_protocol], ['message(desserts)', "TLSv$version"], 'a reply';
        $stream->end;
        wait_for $loop, sub { $stream->is_closed };
        is + ($server->finish)[0], 0, 'and it ends well';
    };

    subtest "curl fetches from the web example in TLS $version" => sub {
        my $server = Local::Program->perl('examples/web-server.pl', '--cert', $cert, '--key', $key);
        my @fetch  = (
            "--tlsv$version", '--tls-max', $version, '--cacert', $cert,
            'https://127.0.0.1:' . $server->port . '/factors?6'
        );
        is curl(@fetch), qq({"factors":[2,3]}\n), 'the page';
        kill HUP => $server->pid;
        is $server->line, "reloaded\n",            'HUP';
        is curl(@fetch),  qq({"factors":[2,3]}\n), 'the page again';
        is_deeply [$server->stop], [0, ''], 'TERM';
    };
}

done_testing;

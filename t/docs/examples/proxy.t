use v5.36;

use Test::More;

use lib 't/lib';
use Local::Program;
use Local::Sockets qw(accept_from bound_socket dial listening_socket port_of read_bytes read_to_eof);
use Local::Test    qw(reset_connection wait_for);
use Local::Usage   qw(descriptors_of);

use Linux::Event::IO::Sock::Stream;
use Linux::Event::Loop;

my $STREAM = 'Linux::Event::IO::Sock::Stream';
sub proxy_to ($socket) { return Local::Program->perl('examples/tcp-proxy.pl', '--to-port', port_of($socket)) }

my $loop = Linux::Event::Loop->new;

subtest 'bytes and half-closes pass both ways' => sub {
    my $upstream = listening_socket;
    my $proxy    = proxy_to($upstream);
    my $client   = dial '127.0.0.1', $proxy->port;
    my $server   = accept_from $loop, $upstream;

    syswrite $server, 'greeting';
    is read_bytes($loop, $client, 8), 'greeting', 'the server may speak first';
    my $descriptors = descriptors_of($proxy->pid);

    syswrite $client, 'request';
    shutdown $client, 1;
    is read_to_eof($loop, $server), 'request', 'the request, then its end';
    syswrite $server, 'reply';
    close $server;
    is read_to_eof($loop, $client), 'reply', 'the reply, then its end';
    ok wait_for($loop, sub { descriptors_of($proxy->pid) == $descriptors - 2 }), 'both sockets are closed';
    is(($proxy->stop)[1], '', 'the proxy complained of nothing');
};

subtest 'a large transfer arrives intact' => sub {
    my $upstream = listening_socket;
    my $proxy    = proxy_to($upstream);
    my $payload  = pack 'N*', 1 .. 1 << 20;
    $STREAM->new(loop => $loop, fh => dial('127.0.0.1', $proxy->port), on_data => sub (@) { })->end($payload);
    ok read_to_eof($loop, accept_from($loop, $upstream)) eq $payload, 'all 4 MiB, in order';
};

subtest 'a reset on one side closes the other' => sub {
    my $upstream = listening_socket;
    my $proxy    = proxy_to($upstream);
    my $client   = dial '127.0.0.1', $proxy->port;
    my $server   = accept_from $loop, $upstream;
    reset_connection $client;
    is read_to_eof($loop, $server), '', 'the server sees the end';
};

subtest 'an upstream that refuses costs only that client' => sub {
    my $upstream = bound_socket;
    my $proxy    = proxy_to($upstream);
    is read_to_eof($loop, dial('127.0.0.1', $proxy->port)), '', 'the client is closed';
    like $proxy->line, qr/\Aupstream: connect: /, 'the reason is printed';

    listen $upstream, 1;
    my $client = dial '127.0.0.1', $proxy->port;
    syswrite $client, 'again';
    is read_bytes($loop, accept_from($loop, $upstream), 5), 'again', 'the next one gets through';
};

done_testing;

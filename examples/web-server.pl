#!/usr/bin/env perl

# A small site: a chat page with a WebSocket, and a JSON endpoint whose work is done in a Pool.
# HUP reloads the certificate; TERM or INT lets open requests finish, and exits.
#
#     perl examples/web-server.pl --port 8080 [--cert cert.pem --key key.pem]
#     curl 'http://127.0.0.1:8080/factors?600851475143'

use v5.36;

use Getopt::Long qw(GetOptions);
use JSON::PP     qw(encode_json);
use Linux::Event::Kernel::Signal;
use Linux::Event::Pool;
use Linux::Event::Web::Server;
use Linux::Event::Web::Socket;

my %option = (host => '127.0.0.1', port => 0);
die "usage: $0 [--host ADDRESS] [--port N] [--cert FILE --key FILE]\n"
    if !GetOptions(\%option, qw(host=s port=i cert=s key=s)) || @ARGV || !$option{cert} != !$option{key};

my $PAGE = <<'END';
<!doctype html>
<meta charset="utf-8">
<title>Chat</title>
<pre id="log"></pre>
<form id="form"><input id="line" autofocus autocomplete="off"></form>
<script>
const socket = new WebSocket(location.origin.replace(/^http/, 'ws') + '/chat');
socket.onmessage = event => log.append(event.data + '\n');
socket.onclose = () => log.append('(disconnected)\n');
form.onsubmit = event => { event.preventDefault(); socket.send(line.value); line.value = '' };
</script>
END

my $loop = Linux::Event::Loop->new;
my $pool = Linux::Event::Pool->new(loop => $loop, workers => 2, work => \&prime_factors);
my %members;

sub prime_factors ($number) {
    my ($divisor, @factors) = (2);
    while ($divisor * $divisor <= $number) {
        if   ($number % $divisor) { $divisor++ }
        else                      { push @factors, $divisor; $number /= $divisor }
    }
    return (@factors, $number > 1 ? $number : ());
}

sub json ($status, $value) { [$status, ['Content-Type' => 'application/json'], [encode_json($value), "\n"]] }

sub factors ($env) {
    my ($number) = $env->{QUERY_STRING} =~ /\A([1-9][0-9]{0,14})\z/
        or return json(400, { error => 'give a positive number of at most 15 digits' });
    return sub ($respond) {
        my $answer = sub ($error, @factors) {
            $respond->($error ? json(503, { error => 'too busy' }) : json(200, { factors => \@factors }));
        };
        $pool->call([0 + $number], timeout => 10, $answer);
    };
}

sub tell_all ($text) {
    my @sockets = values %members;    # a copy, since a failed send removes its member
    $_->send_text($text) for @sockets;
}

sub chat ($env) {
    state $guests = 0;
    my $name = 'guest ' . ++$guests;
    return Linux::Event::Web::Socket->accept(
        $env,
        max_message => 4096,
        on_open     => sub ($socket) { $members{$name} = $socket; tell_all("$name has joined") },
        on_message  => sub ($, $text, $is_text) { tell_all("$name: $text") if $is_text },
        on_close    => sub (@) { delete $members{$name}; tell_all("$name has left") },
    );
}

my %routes = (
    '/'        => sub ($) { [200, ['Content-Type' => 'text/html; charset=utf-8'], [$PAGE]] },
    '/chat'    => \&chat,
    '/factors' => \&factors,
);
my $server = Linux::Event::Web::Server->new(
    loop => $loop,
    %option{qw(host port)},
    tls => $option{cert} && { cert_file => $option{cert}, key_file => $option{key} },
    app =>
        sub ($env) { ($routes{ $env->{PATH_INFO} } // return json(404, { error => 'no such page' }))->($env) }
    ,
);

my $reload = sub (@) {
    say eval { $server->reload_tls; 'reloaded' } // "not reloaded: $@";
};
my $stop = sub (@) {
    $server->drain(timeout => 10, on_done => sub (@) { $pool->close }) if $server->is_running;
};
Linux::Event::Kernel::Signal->new(loop => $loop, signals => 'HUP',          on_signal => $reload);
Linux::Event::Kernel::Signal->new(loop => $loop, signals => [qw(TERM INT)], on_signal => $stop);

STDOUT->autoflush(1);
say 'listening on ', $server->host, ' port ', $server->port;
$loop->run_until_idle;

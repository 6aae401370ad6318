use v5.36;

use HTTP::Tiny;
use Linux::Event::Loop;
use Linux::Event::Web::Socket;
use Test::More;

use lib 't/lib';
use Local::Program;
use Local::Test qw(wait_for);

my $server = Local::Program->perl('examples/web-server.pl');
my $place  = '127.0.0.1:' . $server->port;
my $http   = HTTP::Tiny->new(map { $_ => undef } qw(proxy http_proxy https_proxy));

like $http->get("http://$place/")->{content}, qr/new WebSocket/, 'the page';
is $http->get("http://$place/factors?600851475143")->{content}, qq({"factors":[71,839,1471,6857]}\n),
    'the JSON endpoint';
is $http->get("http://$place/$_->[0]")->{status}, $_->[1], "/$_->[0]"
    for ['factors?x', 400], ['none', 404], ['chat', 426];

my $loop = Linux::Event::Loop->new;

sub member () {
    my $socket = Linux::Event::Web::Socket->connect(
        loop       => $loop,
        url        => "ws://$place/chat",
        data       => [],
        on_message => sub ($self, $text, $) { push $self->data->@*, $text =~ s/\d+/N/r },
        on_close   => sub ($self, $code, $) { push $self->data->@*, $code },
    );
    wait_for $loop, sub { $socket->data->@* };
    return $socket;
}

my ($first, $second) = (member(), member());
$second->send_text("hello \x{263a}");
$second->close;
wait_for $loop, sub { $first->data->@* == 4 };
kill TERM => $server->pid;
wait_for $loop, sub { $first->is_terminal };
is_deeply $first->data, [('guest N has joined') x 2, "guest N: hello \x{263a}", 'guest N has left', 1001],
    'the chat';
is_deeply [$server->finish], [0, ''], 'TERM';

done_testing;

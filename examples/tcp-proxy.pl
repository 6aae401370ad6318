#!/usr/bin/env perl

# A TCP proxy. pipe_to moves the bytes without calling Perl, passes a half-close on, and
# stops reading from one side while the other is slow, so memory stays flat.
#
#     perl examples/tcp-proxy.pl --port 8080 --to-port 80

use v5.36;

use Getopt::Long qw(GetOptions);
use Linux::Event::IO::Sock::Listener;
use Linux::Event::Loop;

package Leg {
    use parent 'Linux::Event::IO::Sock::Stream';

    # A Stream needs an input callback, though pipe_to takes every byte before it.
    sub on_data  ($self, $bytes) { }
    sub on_error ($self, $error) { warn $self->data, ": $error\n" }
}

my %option = (host => '127.0.0.1', port => 0, 'to-host' => '127.0.0.1');
die "usage: $0 [--host ADDRESS] [--port N] [--to-host HOST] --to-port N\n"
    if !GetOptions(\%option, qw(host=s port=i to-host=s to-port=i)) || @ARGV || !$option{'to-port'};

my %upstream = (host => $option{'to-host'}, port => $option{'to-port'}, data => 'upstream');

my $loop     = Linux::Event::Loop->new;
my $listener = Linux::Event::IO::Sock::Listener->new(
    loop      => $loop,
    host      => $option{host},
    port      => $option{port},
    stream    => { class => 'Leg', data => 'client' },
    on_accept => sub ($listener, $client) {
        my $server = Leg->connect(loop => $listener->loop, %upstream);
        $client->pipe_to($server);
        $server->pipe_to($client);
    },
);

STDOUT->autoflush(1);
say 'listening on ', $listener->host, ' port ', $listener->port;
$loop->run;

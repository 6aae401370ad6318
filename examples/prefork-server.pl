#!/usr/bin/env perl

# A web server in several processes. A worker that dies is replaced, and HUP replaces them all. On TERM
# or INT, every request that has already arrived is answered before the server exits.
#
#     perl examples/prefork-server.pl --port 8000 --workers 4
#     curl http://127.0.0.1:8000/

use v5.36;

use Getopt::Long qw(GetOptions);
use Linux::Event::IO::Sock::Listener;
use Linux::Event::Kernel::Timer;
use Linux::Event::Service;

my %option = (host => '127.0.0.1', port => 0, workers => 4, delay => 0.05, grace => 30);
die "usage: $0 [--host ADDRESS] [--port N] [--workers N] [--delay SECONDS] [--grace SECONDS]\n"
    if !GetOptions(\%option, qw(host=s port=i workers=i delay=f grace=f))
    || @ARGV
    || $option{workers} < 1
    || grep { $_ < 0 } @option{qw(delay grace)};

package Request {
    use parent 'Linux::Event::IO::Sock::Stream';
    use Linux::Event::Framer 'Delimiter', "\r\n\r\n";

    sub stream_tuning ($class) { return (max_buffer => 16_384, read_timeout => 30) }

    # The Timer stands for slow work, such as a query.
    sub on_message ($self, $head) {
        $self->pause_read;
        Linux::Event::Kernel::Timer->new(
            loop     => $self->loop,
            after    => $option{delay},
            on_timer => sub ($timer) { $self->answer("hello from worker $$\n") },
        );
    }

    sub answer ($self, $body) {
        $self->write("HTTP/1.0 200 OK\r\nContent-Length: " . length($body) . "\r\n\r\n$body");
        $self->close_when_sent;
    }
}

STDOUT->autoflush(1);
my $service = Linux::Event::Service->new(
    listen    => [{ %option{qw(host port)} }],
    workers   => $option{workers},
    grace     => $option{grace},
    on_worker => sub ($loop, $socket) {
        Linux::Event::IO::Sock::Listener->new(loop => $loop, fh => $socket, stream => { class => 'Request' });
        say "worker $$ started";
    },
);
say 'listening on ', $_->host, ' port ', $_->port for $service->addresses;
$service->run;

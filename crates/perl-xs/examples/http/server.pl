#!/usr/bin/env perl

# A web server whose request heads are parsed by head.rs, the native consumer beside this file.
#
#     cargo build --release --manifest-path crates/perl-xs/Cargo.toml --example http_head
#     perl -Mblib crates/perl-xs/examples/http/server.pl crates/perl-xs/target/release/examples/libhttp_head.so 8000

use v5.36;

use DynaLoader           ();
use Linux::Event::Framer ();
use Linux::Event::IO::Sock::Listener;

my ($path, $port) = @ARGV;
die "usage: $0 LIBRARY [PORT]\n" if !defined $path;

package Connection {
    use parent 'Linux::Event::IO::Sock::Stream';

    my %REASON = (200 => 'OK', 400 => 'Bad Request', 501 => 'Not Implemented');

    sub socket_options ($class) { return (tcp_nodelay => 1) }

    sub stream_tuning ($class) {
        return (idle_timeout => 60, write_coalescing => 'turn', max_pending_bytes => 1 << 20);
    }

    sub on_request ($self, $method, $target, $headers, $keep_alive) {
        $self->respond(200, "$method $target, with " . @$headers / 2 . " headers\n",
            $keep_alive, $method eq 'HEAD');
    }

    sub on_refusal ($self, $status, $reason) { $self->respond($status, "$reason\n", 0, 0) }
    sub on_body    ($self, $bytes)           { }
    sub on_eof     ($self)                   { $self->end }

    sub respond ($self, $status, $body, $keep_alive, $omits_body) {
        my $head = "HTTP/1.1 $status $REASON{$status}\r\nContent-Length: " . length($body) . "\r\n";
        $self->write(
            $head . ($keep_alive ? '' : "Connection: close\r\n") . "\r\n" . ($omits_body ? '' : $body));
        $self->end if !$keep_alive;
    }
}

my $library    = DynaLoader::dl_load_file($path) // die DynaLoader::dl_error(), "\n";
my $operations = DynaLoader::dl_find_symbol($library, 'HTTP_HEAD_OPERATIONS') // die DynaLoader::dl_error(),
    "\n";
Linux::Event::Framer->declare_native_consumer(
    Connection => { provider => $library, abi_version => 1, operations_address => $operations });

my $loop     = Linux::Event::Loop->new;
my $listener = Linux::Event::IO::Sock::Listener->new(
    loop   => $loop,
    host   => '127.0.0.1',
    port   => $port // 0,
    stream => { class => 'Connection' },
);
STDOUT->autoflush(1);
say 'listening on ', $listener->host, ' port ', $listener->port;
$loop->run;

#!/usr/bin/env perl

# An HTTPS server. HUP reloads its certificate; TERM or INT lets open requests finish, and exits.
#
#     perl examples/https-server.pl --port 8443 --cert cert.pem --key key.pem
#     curl --cacert cert.pem https://localhost:8443/

use v5.36;

use Getopt::Long qw(GetOptions);
use Linux::Event::IO::Sock::Listener;
use Linux::Event::Kernel::Signal;
use Linux::Event::Loop;

package Request {
    use parent 'Linux::Event::IO::Sock::Stream';
    use Linux::Event::Framer 'Delimiter', "\r\n\r\n";

    sub stream_tuning ($class) { return (max_buffer => 16_384, idle_timeout => 30) }

    sub on_message ($self, $head) {
        return if $self->{has_answered}++;
        my $body = 'hello over ' . $self->tls_protocol . "\n";
        $self->end("HTTP/1.0 200 OK\r\nContent-Length: " . length($body) . "\r\n\r\n$body");
    }

}

my %option = (host => '127.0.0.1', port => 0);
die "usage: $0 [--host ADDRESS] [--port N] --cert FILE --key FILE\n"
    if !GetOptions(\%option, qw(host=s port=i cert=s key=s)) || @ARGV || !$option{cert} || !$option{key};

my $loop     = Linux::Event::Loop->new;
my $listener = Linux::Event::IO::Sock::Listener->new(
    loop   => $loop,
    host   => $option{host},
    port   => $option{port},
    stream => {
        class => 'Request',
        tls   => { cert_file => $option{cert}, key_file => $option{key}, alpn => ['http/1.1'] },
    },
);

my %on_signal = (
    HUP => sub (@) {
        say eval { $listener->reload_tls; 'reloaded' } // "not reloaded: $@";
    },
    map {
        $_ => sub (@) { $listener->drain(timeout => 10) if $listener->is_running }
    } qw(TERM INT),
);
Linux::Event::Kernel::Signal->new(loop => $loop, signals => $_, on_signal => $on_signal{$_})
    for keys %on_signal;

STDOUT->autoflush(1);
say 'listening on ', $listener->host, ' port ', $listener->port;
$loop->run_until_idle;

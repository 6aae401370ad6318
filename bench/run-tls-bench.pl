#!/usr/bin/env perl
use v5.36;

use FindBin;
use lib "$FindBin::Bin/lib", "$FindBin::Bin/../t/lib", "$FindBin::Bin/../blib/lib",
    "$FindBin::Bin/../blib/arch";

use Bench::Harness qw(alternate isolated options ratio report start_server);
use IO::Socket::SSL;
use List::Util          qw(shuffle);
use Local::Certificates qw(self_signed);
use Socket              qw(IPPROTO_TCP SOMAXCONN TCP_NODELAY);

my $options  = options(connections => 500, messages => 20_000);
my $identity = self_signed('localhost');
my $MESSAGE  = 'x' x 64;

sub listening ($ready) {
    my $socket = IO::Socket::INET->new(LocalAddr => '127.0.0.1', Listen => SOMAXCONN, Blocking => 0)
        or die "$@\n";
    setsockopt $socket, IPPROTO_TCP, TCP_NODELAY, 1;
    $ready->($socket->sockport);
    return $socket;
}

sub serve_ours ($ready) {
    require Bench::Native;
    require Linux::Event::IO::Sock::Listener;
    my $loop = Linux::Event::Loop->new;
    Linux::Event::IO::Sock::Listener->new(
        loop   => $loop,
        fh     => listening($ready),
        stream => { class => 'Bench::Native::Echo', tls => $identity }
    );
    $loop->run;
}

# One shared context, and no waiting for writability: the least that this pair can do.
sub serve_rival ($ready) {
    require EV;
    my @files   = (SSL_cert_file => $identity->{cert_file}, SSL_key_file => $identity->{key_file});
    my $context = IO::Socket::SSL::SSL_Context->new(SSL_server => 1, @files) or die "$SSL_ERROR\n";
    my ($listener, %watchers) = listening($ready);
    my $acceptor = EV::io(
        $listener,
        EV::READ(),
        sub {
            while (my $socket = $listener->accept) {
                $socket->blocking(0);
                IO::Socket::SSL->start_SSL(
                    $socket,
                    SSL_server         => 1,
                    SSL_reuse_ctx      => $context,
                    SSL_startHandshake => 0
                );
                my $is_established;
                $watchers{$socket} = EV::io(
                    $socket,
                    EV::READ(),
                    sub {
                        return $is_established = $socket->accept_SSL if !$is_established;
                        my $count = $socket->sysread(my $bytes, 16_384) // return;
                        $count ? $socket->syswrite($bytes) : delete $watchers{$socket};
                    }
                );
            }
        }
    );
    EV::run();
}

sub exchange (@clients) {
    $_->syswrite($MESSAGE) for @clients;
    for my $client (shuffle @clients) {    # as in Bench::Jobs
        $client->sysread(my $reply, length $MESSAGE);
        die "the server sent a wrong reply\n" if $reply ne $MESSAGE;
    }
}

# A handshake counts up to the first echo, which shows that the server has finished it.
sub secured ($server) {
    state $context =
        IO::Socket::SSL::SSL_Context->new(SSL_verify_mode => SSL_VERIFY_NONE, SSL_ecdh_curve => 'X25519');
    my $client = IO::Socket::SSL->start_SSL($server->connect, SSL_reuse_ctx => $context)
        or die "$SSL_ERROR\n";
    exchange($client);
    return $client;
}

sub sample ($serve) {
    my $server  = start_server($serve);
    my @warm_up = map { secured($server) } 1 .. 20;
    my ($before, @clients) = $server->resident_bytes;
    my $handshakes = $server->cpu_seconds_during(sub {
        @clients = map { secured($server) } 1 .. $options->{connections};
    });
    my $growth = $server->resident_bytes - $before;
    my $rounds = int($options->{messages} / @warm_up) || 1;
    my $echoes = $server->cpu_seconds_during(sub { exchange(@warm_up) for 1 .. $rounds });
    $server->stop;
    $_->close(SSL_no_shutdown => 1) for @clients, @warm_up;
    return {
        handshake => 1e6 * $handshakes / @clients,
        echo      => 1e6 * $echoes / ($rounds * @warm_up),
        idle      => $growth / @clients
    };
}

# Isolated, or a server would inherit the memory that earlier clients freed, and not grow.
my $median = alternate(
    $options->{runs},
    ours => sub {
        isolated(sub { sample(\&serve_ours) });
    },
    rival => sub {
        isolated(sub { sample(\&serve_rival) });
    }
);
my @rows = map {
    my ($ours, $rival) = ($median->{ours}{ $_->[0] }, $median->{rival}{ $_->[0] });
    +{ figure => $_->[1], ours => $ours, rival => $rival, ratio => ratio($ours, $rival) };
    } [handshake => 'CPU us per handshake'], [echo => 'CPU us per 64-byte echo'],
    [idle => 'bytes per idle connection'];
my @columns = (
    [figure => 'server'],
    [ours   => 'ours',                  '%.1f'],
    [rival  => 'IO::Socket::SSL on EV', '%.1f'],
    [ratio  => 'ratio',                 '%.2f']
);
report($options,
    { title => 'TLS 1.3, with X25519 and a P-256 certificate', columns => \@columns, rows => \@rows });

__END__

=head1 NAME

run-tls-bench.pl - the cost of a TLS server, beside IO::Socket::SSL on EV

=head1 SYNOPSIS

    perl bench/run-tls-bench.pl [--connections N] [--messages N] [--runs N] [--json] [--help]

=head1 DESCRIPTION

Build first, with C<perl Makefile.PL && make>. Both servers use the system's
OpenSSL and the same certificate, and each sample has a new one. It measures the
server's CPU time and resident memory over C<--connections> full handshakes
(default 500), and its CPU time over C<--messages> echoes (default 20000).

=cut

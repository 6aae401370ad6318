use v5.36;
use lib 't/lib';

use Errno qw(ECONNREFUSED);
use Linux::Event::IO::Sock::Dgram;
use Local::Loop    qw(timer warnings_of);
use Local::Sockets qw(error_is settle socket_path);
use Local::Test    qw(exception loop_sleeps refused wait_for);
use Socket         qw(AF_UNIX SOCK_DGRAM);
use Test::More;

my $DGRAM = 'Linux::Event::IO::Sock::Dgram';

# A Dgram that logs, on one end of a Unix pair, and the other end.
sub logging ($loop, $log, %options) {
    socketpair my $near, my $far, AF_UNIX, SOCK_DGRAM, 0 or die "socketpair: $!";
    $far->blocking(0);
    my $dgram = $DGRAM->new(
        loop        => $loop,
        fh          => $near,
        on_datagram => sub ($, $payload, $) { push @$log, $payload },
        on_error    => sub ($, $error) { push @$log, $error->type . '/' . $error->operation },
        on_drain    => sub ($) { push @$log, 'drain' },
        %options,
    );
    return ($dgram, $far);
}

sub send_each ($socket, @payloads) { defined send $socket, $_, 0 or die "send: $!" for @payloads }

sub received ($socket) {
    my @packets;
    while (defined recv $socket, my $packet, 1 << 16, 0) { push @packets, $packet }
    return @packets;
}

for my $family ([udp => [host => '127.0.0.1', port => 0]], [unix => [unix => socket_path]]) {
    my ($name, $source) = @$family;
    subtest "packets keep their bounds and their sender: $name" => sub {
        my ($loop, @echoed, @peers) = Linux::Event::Loop->new;
        my $echo   = sub ($self, $payload, $peer) { push @peers, $peer; $self->send($payload, to => $peer) };
        my $server = $DGRAM->new(loop => $loop, @$source, on_datagram => $echo);
        my @target =
            $name eq 'udp'
            ? (host => '127.0.0.1', port => $server->local->port)
            : (@$source, local_unix => socket_path);
        my @clients = map {
            $DGRAM->connect(
                @target,
                $_ && $name eq 'unix' ? (local_unix => socket_path) : (),
                on_datagram => sub ($, $payload, $) { push @echoed, $payload }
            )
        } 0, 1;
        is $clients[0]->send($_), 1, 'queued before attachment' for 'one', '', 'x' x 9000;
        $loop->add($_) for @clients;
        $clients[1]->send('other');
        wait_for $loop, sub { @echoed == 4 };
        is_deeply [sort @echoed], ['', 'one', 'other', 'x' x 9000], 'an empty packet is one too';
        my $part = $name eq 'udp' ? 'port' : 'path';
        is_deeply [map { $_->$part } @peers], [map { $_->local->$part } @clients[0, 0, 0, 1]],
            'a kept Address stays as it was';
    };
}

subtest 'no packet is lost to a pause, an exception or a stop' => sub {
    my %interruption = (
        pause     => sub ($self) { $self->pause_read },
        exception => sub ($) { die "broken\n" },
        stop      => sub ($self) { $self->loop->stop },
    );
    for my $name (sort keys %interruption) {
        my ($loop, @log) = Linux::Event::Loop->new;
        my $on_datagram =
            sub ($self, $payload, $) { push @log, $payload; $interruption{$name}->($self) if @log == 1 };
        my ($dgram, $far) = logging($loop, \@log, on_datagram => $on_datagram);
        send_each $far, qw(a b c);
        is exception(sub { $loop->poll }), $name eq 'exception' ? "broken\n" : undef, $name;
        if ($name eq 'pause') {
            loop_sleeps $loop;
            is "@log", 'a', 'delivery stops at once';
            $dgram->resume_read;
        }
        $loop->poll;
        is "@log", 'a b c', 'the rest follows without new input';
    }
};

subtest 'a turn takes no more than its budget' => sub {
    my ($loop,  @log) = Linux::Event::Loop->new;
    my ($dgram, $far) = logging($loop, \@log, max_datagrams_per_tick => 2);
    send_each $far, 1 .. 5;
    is_deeply [map { $loop->poll; scalar @log } 1 .. 3], [2, 4, 5], 'two at a time';
};

subtest 'edge triggering delivers everything' => sub {
    my ($loop,  @log) = Linux::Event::Loop->new;
    my ($dgram, $far) = logging($loop, \@log, edge_triggered => 1, max_datagrams_per_tick => 0);
    for my $round (1, 2) {
        send_each $far, 1 .. 9;
        wait_for $loop, sub { @log == 9 * $round }
    }
    loop_sleeps $loop;
};

subtest 'a packet that is too large is reported, and the next arrives' => sub {
    my ($loop,  @log) = Linux::Event::Loop->new;
    my ($dgram, $far) = logging($loop, \@log, max_datagram_size => 4);
    send_each $far, '12345', '1234';
    wait_for $loop, sub { @log == 2 };
    is "@log", 'datagram_size/receive 1234', 'no part of it is delivered';
    error_is $dgram->last_error, 'datagram_size/receive', datagram_size => 5, limit => 4;
    refused sub { $dgram->send('12345') }, 'payload exceeds 4 bytes';
};

subtest 'a full receiver leads to a queue, watermarks and one on_drain' => sub {
    my ($loop,  @log)  = Linux::Event::Loop->new;
    my ($dgram, $far)  = logging($loop, \@log, high_watermark => 3000, low_watermark => 1000);
    my ($sent,  @seen) = 0;
    1 while $dgram->send(sprintf '%01000d', ++$sent);
    is_deeply [$dgram->pending_bytes, $dgram->pending_datagrams], [4000, 4],
        'send returns 0 above the high watermark';
    loop_sleeps $loop;
    wait_for $loop, sub { push @seen, received($far); @seen == $sent };
    is_deeply [map { 0 + $_ } @seen], [1 .. $sent], 'all arrive, whole and in order';
    is "@log", 'drain', 'with one on_drain';
};

subtest 'a hard limit rejects a packet and keeps the rest' => sub {
    for my $case ([max_pending_bytes => 6], [max_pending_datagrams => 2]) {
        my @errors;
        my @callbacks = (on_datagram => sub (@) { }, on_error => sub ($, $error) { push @errors, $error });
        my $dgram     = $DGRAM->connect(host => '127.0.0.1', port => 9, @$case, @callbacks);
        is_deeply [map { $dgram->send('abc') } 1 .. 3], [1, 1, undef], "$case->[0] may be reached";
        error_is $errors[0], 'output_limit/send',
            pending_bytes     => 9,
            pending_datagrams => 3,
            limit             => $case->[1];
        is $dgram->pending_datagrams, 2, 'the queue stays';
    }
};

subtest 'a refused port is reported, and the socket stays open' => sub {
    my $loop   = Linux::Event::Loop->new;
    my @silent = (host => '127.0.0.1', on_datagram => sub (@) { });

    # A socket that is connected to itself holds the port, and refuses everyone else.
    my $holder = $DGRAM->new(@silent, port => 0);
    connect $holder->fh, $holder->local->sockaddr or die "connect: $!";
    my $dgram    = $DGRAM->connect(loop => $loop, @silent, port => $holder->local->port);
    my @warnings = warnings_of sub {
        $dgram->send('x');
        wait_for $loop, sub { $dgram->last_error }
    };
    is_deeply [$dgram->last_error->errno, $dgram->state], [ECONNREFUSED, 'active'], 'the error';
    like "@warnings", qr/refused/, 'is a warning without on_error';
    loop_sleeps $loop;
};

subtest 'a bad send is refused' => sub {
    my ($connected, $far) = logging(undef, []);
    my $bound = $DGRAM->new(host => '127.0.0.1', port => 0, on_datagram => sub (@) { });
    refused sub { $connected->send($_) }, 'defined scalar' for undef, [];
    refused sub { $connected->send("\x{100}") }, 'byte string';
    refused sub { $connected->send('x', to     => $bound->local) }, 'to is not valid';
    refused sub { $connected->send('x', colour => 1) },             'unknown options: colour';
    refused sub { $bound->send('x', @$_) }, 'to requires a Linux::Event::Address'
        for [], [to => 'text'], [to => {}];
    is_deeply [received($far)], [], 'nothing was sent';
    refused sub { $connected->close->send('x') }, 'terminal';
};

subtest 'a handle that the program has closed is not written to' => sub {
    my ($dgram, $far) = logging(undef, \my @log);
    close $dgram->fh;
    is_deeply [$dgram->send('x'), @log, received($far)], [undef, 'io/send'], 'an error';
};

done_testing;

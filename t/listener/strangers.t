#!perl
use v5.36;

# What the peer of an accepted Stream cannot do to a server that sets no option.

use lib 't/lib';
use Test::More;

use Socket qw(IPPROTO_TCP SHUT_WR SOL_SOCKET SO_KEEPALIVE TCP_KEEPCNT TCP_KEEPIDLE TCP_KEEPINTVL TCP_NODELAY);

use Linux::Event::IO::Sock::Listener;
use Linux::Event::Test::Clock;
use Local::Certificates qw(has_openssl self_signed);
use Local::Loop         qw(warnings_of);
use Local::Recorder;
use Local::Sockets qw(client_of error_is int_option read_bytes read_to_eof settle);
use Local::Test    qw(exception loop_sleeps refused reset_connection wait_for);

my $STREAM = 'Linux::Event::IO::Sock::Stream';
my $MIB    = 1 << 20;

sub listener ($loop, $on_accept, %recipe) {
    return Linux::Event::IO::Sock::Listener->new(
        loop      => $loop,
        host      => '127.0.0.1',
        port      => 0,
        stream    => { $recipe{class} || $recipe{framer} ? () : (on_data => sub (@) { }), %recipe },
        on_accept => $on_accept,
    );
}

# The Loop, an accepted Stream, and its peer.
sub connection (%recipe) {
    my ($loop, $stream) = Linux::Event::Loop->new;
    my $client = client_of(listener($loop, sub ($, $accepted) { $stream = $accepted }, %recipe));
    wait_for $loop, sub { $stream };
    my @result = ($loop, $stream, $client);
    undef $stream;
    return @result;
}

subtest 'a peer that asks and never reads is not served further until it does' => sub {
    my $served = 0;
    my ($loop, $stream, $client) =
        connection(framer => 'Line', on_message => sub ($self, $) { $served++; $self->write('x' x $MIB) });
    syswrite $client, "more\n" x 40;
    wait_for $loop, sub { $stream->pending_bytes > 8 * $MIB };
    loop_sleeps $loop;
    cmp_ok $stream->pending_bytes, '<=', 9 * $MIB, 'the queue stops one reply above the mark';
    cmp_ok $served,                '<',  40,       'frames of the same read wait too';
    ok !$stream->is_read_paused, 'that is no pause of the program';
    is length read_bytes($loop, $client, 40 * $MIB), 40 * $MIB, 'every reply comes once it reads';
};

subtest 'hold_input_above => 0 never holds' => sub {
    my $served = 0;
    my ($loop, undef, $client) = connection(
        framer     => 'Line',
        tuning     => { hold_input_above => 0 },
        on_message => sub ($self, $) { $served++; $self->write('x' x $MIB) }
    );
    syswrite $client, "more\n" x 30;
    ok wait_for($loop, sub { $served == 30 }), 'all are served';
};

subtest 'a peer that never reads what others send is dropped' => sub {
    my ($loop, $stream, $client) = connection();
    $stream->write('x' x $MIB) for 1 .. 80;
    ok !$stream->is_closed, 'one large reply fits';
    my $turns = 0;
    wait_for $loop, sub { $turns++; $stream->write('x' x (8 * $MIB)); $stream->is_closed };
    error_is $stream->last_error, 'output_limit/write';
    cmp_ok $turns, '>=', 9, 'after 64 MiB more';

    ($loop, $stream, $client) = connection(tuning => { max_pending_bytes => 0 });
    for (1 .. 12) { $stream->write('x' x (8 * $MIB)); $loop->poll }
    ok !$stream->is_closed, 'an explicit max_pending_bytes of 0 lifts the limit';
};

subtest 'without on_eof, a Stream that the program does not hold closes after its queue' => sub {
    my $closed;
    my ($loop, $stream, $client) = connection(
        on_data  => sub ($self, $) { $self->write('x' x (6 * $MIB)) },
        on_close => sub ($) { $closed = 1 }
    );
    undef $stream;
    syswrite $client, 'go';
    shutdown $client, SHUT_WR;
    is length read_to_eof($loop, $client), 6 * $MIB, 'the whole reply arrives';
    ok wait_for($loop, sub { $closed }), 'and it closes';
};

subtest 'without on_eof, a Stream that the program holds closes after 60 idle seconds' => sub {
    my $clock = Linux::Event::Test::Clock->new;
    my ($loop, $stream, $client) = connection();
    shutdown $client, SHUT_WR;
    wait_for $loop, sub { $stream->is_read_eof };
    $clock->advance(59);
    settle($loop);
    ok $stream->write('late'), 'a late reply is taken';
    $clock->advance(59);
    settle($loop);
    ok !$stream->is_closed, 'and starts the time again';
    $clock->advance(2);
    is read_to_eof($loop, $client), 'late', 'then it closes';
};

subtest 'a Stream whose peer has left can still be used' => sub {
    my ($loop, $stream, $client) = connection(framer => 'Line', on_message => sub (@) { });
    ok $stream->is_writable, 'it is writable at first';
    reset_connection($client);
    my @warnings = warnings_of(sub {
        wait_for $loop, sub { $stream->send('x'); $stream->is_closed }
    });
    is_deeply \@warnings, [], 'what a stranger does is no news';
    ok !$stream->is_writable, 'it is no longer writable';
    ok !$stream->$_('x'),     "$_ discards" for qw(write send);
    my %uses = (
        end           => [],
        set_deadline  => [after     => 1, operation => 'late'],
        tune          => [read_size => 10],
        transition_to => [Local::Recorder::subclass($STREAM)],
        tcp_nodelay   => [1],
    );
    is exception(sub { $stream->$_($uses{$_}->@*) }), undef, "$_ does nothing" for sort keys %uses;

    ($loop, $stream, $client) = connection();
    $stream->close;
    refused sub { $stream->write('x') }, 'stream is closed', "use after the program's own close is refused";
};

subtest "the recipe's tuning outlasts a transition" => sub {
    my ($loop, $stream, $client) =
        connection(tuning => { max_buffer => 10, idle_timeout => 7, read_batch_bytes => 4 });
    $stream->transition_to(Local::Recorder::subclass(
        $STREAM,
        framer => ['Line'],
        tuning => { max_buffer => 1000, read_timeout => 9 }
    ));
    is_deeply [$stream->idle_timeout, $stream->read_timeout], [7, 9], "it lies over the new class's";
    syswrite $client, 'x' x 20;
    wait_for $loop, sub { $stream->is_closed };
    is $stream->events, 'error(framing/frame) close', 'its limit holds';
};

subtest 'a TCP connection has keepalive and no delay' => sub {
    my (undef, $stream, $client) = my @kept = connection();
    is int_option($stream->fh, SOL_SOCKET, SO_KEEPALIVE), 1, 'keepalive is on';
    is_deeply [
        map { int_option($stream->fh, IPPROTO_TCP, $_) } TCP_KEEPIDLE, TCP_KEEPINTVL,
        TCP_KEEPCNT,                                                   TCP_NODELAY
        ],
        [60, 10, 6, 1], 'with the default times';
    (undef, $stream) = @kept = connection(keepalive => 0, tcp_nodelay => 1 == 0);
    is_deeply [$stream->keepalive, $stream->tcp_nodelay], [0, 0], 'a recipe takes the socket options';
};

subtest 'the reply arrives whole although the peer is still sending' => sub {
    for my $finish (sub ($stream) { $stream->close_when_sent },
        sub ($stream) { $stream->end; $stream->close_read })
    {
        my ($loop, $stream, $client) = connection();
        $client->blocking(0);
        $stream->pause_read;
        1 while syswrite $client, 'upload' x 10_000;
        $stream->write('x' x (2 * $MIB));
        $finish->($stream);
        is length read_to_eof($loop, $client), 2 * $MIB, 'all of it';
        wait_for $loop, sub { $stream->is_closed };
        is $stream->last_error, undef, 'and the Stream closes in good order';
    }
};

subtest 'close_when_sent gives up on a peer that takes nothing for 30 seconds' => sub {
    my $clock = Linux::Event::Test::Clock->new;
    my ($loop, $stream, $client) = connection();
    $stream->write('x' x (7 * $MIB));
    $stream->close_when_sent;
    wait_for $loop, sub { $clock->advance(1); $stream->is_closed };
    error_is $stream->last_error, 'timeout/linger', timeout => 30;
};

subtest 'a class that is set up for TLS is not served in the clear by accident' => sub {
    my $class =
        Local::Recorder::subclass($STREAM, methods => { tls_defaults => sub ($) { (alpn => ['h2']) } });
    refused sub { connection(class => $class) }, qr/give tls, or tls => 0/;
    my ($loop, $stream) = connection(class => $class, tls => 0);
    is $stream->transport_name, 'plain', 'tls => 0 does it on purpose';
};

subtest 'a crowd of handshakes is spread over turns, and all complete' => sub {
    plan skip_all => 'no openssl program' if !has_openssl();
    my ($loop, $ready, $crowd) = (Linux::Event::Loop->new, 0, 150);
    my $tls = { self_signed('localhost')->%*, handshake_timeout => 0 };
    my $listener =
        listener($loop, sub (@) { }, tls => $tls, on_ready => sub ($) { $ready++ });
    my $clients = Linux::Event::Loop->new;
    my @crowd   = map {
        $STREAM->connect(
            loop    => $clients,
            host    => '127.0.0.1',
            port    => $listener->port,
            tls     => { verify => 0, handshake_timeout => 0 },
            on_data => sub (@) { }
        )
    } 1 .. $crowd;
    $clients->poll for 1 .. 2 * $crowd;
    $loop->poll    for 1 .. 2;
    $clients->poll for 1 .. 2 * $crowd;
    cmp_ok scalar(grep { $_->is_transport_ready } @crowd), '<', $crowd, 'two turns answer only some';
    ok wait_for($loop, sub { $clients->poll; $ready == $crowd }), 'every handshake completes';
};

done_testing;

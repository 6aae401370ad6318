use v5.36;

use Fcntl  qw(F_GETFD F_GETFL F_SETFD FD_CLOEXEC O_NONBLOCK);
use Socket qw(AF_UNIX SOCK_DGRAM SOL_SOCKET inet_aton pack_sockaddr_in);
use Linux::Event::Address;
use Test::More;

use lib 't/lib';
use Local::Sockets qw(bound_socket listening_socket recording);
use Local::Test    qw(loop_sleeps read_available refused tcp_pair unix_pair wait_for);

use Linux::Event::IO::Sock::Stream;
use Linux::Event::Loop;

my $STREAM = 'Linux::Event::IO::Sock::Stream';
my $loop   = Linux::Event::Loop->new;
my @input  = (on_data => sub (@) { });

subtest 'an adopted socket is owned, and gets no on_ready' => sub {
    my ($near, $far) = tcp_pair;
    fcntl $near, F_SETFD, 0;
    my ($events, %callbacks) = recording;
    my $stream = $STREAM->new(fh => $near, loop => $loop, %callbacks);
    ok !(fcntl($near, F_GETFL, 0) & O_NONBLOCK), 'still blocking';
    ok fcntl($near, F_GETFD, 0) & FD_CLOEXEC,    'close-on-exec';
    is $stream->peer->port,  $far->sockport, 'peer';
    is $stream->local->port, $far->peerport, 'local';

    syswrite $far, 'hello';
    wait_for $loop, sub { @$events };
    $stream->close;
    is_deeply $events, ['data hello', 'close'], 'the callbacks';
    is fileno $near, undef, 'the handle is closed with the Stream';
};

subtest 'peer replaces what the kernel reports' => sub {
    my ($near, $far) = unix_pair;
    my $peer = Linux::Event::Address->new(pack_sockaddr_in(4321, inet_aton('127.0.0.9')));
    is $STREAM->new(fh => $near, peer => $peer, @input)->peer, $peer, 'the same Address';
};

subtest 'only a connected stream socket is adopted' => sub {
    pipe my $pipe, my $pipe_writer or die "pipe: $!";
    socketpair my $datagrams, my $other, AF_UNIX, SOCK_DGRAM, 0 or die "socketpair: $!";
    my ($near, $far) = unix_pair;

    refused sub { $STREAM->new(@input) }, 'requires fh';
    for my $case (
        ['not a socket',                        $pipe],
        ['not a SOCK_STREAM socket',            $datagrams],
        ['not a connected',                     bound_socket],
        ['not a connected',                     listening_socket],
        ['does not accept read_fh or write_fh', $near, read_fh     => $far],
        ['does not accept read_fh or write_fh', $near, write_fh    => $far],
        ['unknown options: bind_device',        $near, bind_device => 'lo'],
        )
    {
        my ($phrase, $handle, @options) = @$case;
        refused sub { $STREAM->new(fh => $handle, @input, @options) }, $phrase;
        ok defined fileno $handle, 'the handle stays open';
    }
};

subtest 'timestamps in the error queue neither spin nor hold up output' => sub {
    my ($SO_TIMESTAMPING, $OF_SENDING) = (37, 2 | 16);
    my ($loop, $near, $far) = (Linux::Event::Loop->new, tcp_pair());
    setsockopt $near, SOL_SOCKET, $SO_TIMESTAMPING, $OF_SENDING or plan skip_all => "timestamps: $!";
    my $stream = Linux::Event::IO::Sock::Stream->new(loop => $loop, fh => $near, on_data => sub (@) { });
    $stream->write('x');
    loop_sleeps($loop);
    $stream->write('x' x 10_000_000);
    ok wait_for($loop, sub { read_available($far); !$stream->pending_bytes }), 'all is sent';
};

done_testing;

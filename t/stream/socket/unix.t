use v5.36;
use lib 't/lib';

use Errno qw(EADDRINUSE ECONNREFUSED EMFILE ETOOMANYREFS);
use Fcntl qw(F_GETFD FD_CLOEXEC);
use Linux::Event::IO::Sock::Dgram;
use Linux::Event::IO::Sock::Listener;
use Linux::Event::IO::Sock::Stream;
use Local::Loop    ();
use Local::Sockets qw(error_is socket_path);
use Local::Test    qw(exception fd_count refused run_perl tcp_pair unix_pair wait_for);
use Test::More;

my ($STREAM, $LISTENER, $DGRAM) = map { "Linux::Event::IO::Sock::$_" } qw(Stream Listener Dgram);
my @QUIET = (on_data => sub (@) { });
my $loop  = Linux::Event::Loop->new;

sub abstract_name () { state $count = 0; return "\0linux-event\0$$-" . ++$count }

# A read handle that holds the text, and nothing more.
sub pipe_with ($text) {
    pipe my $reader, my $writer or die "pipe: $!";
    print {$writer} $text;
    return $reader;
}

sub connected (%receiver) {
    my ($near, $far) = unix_pair;
    return (
        $STREAM->new(loop => $loop, fh => $near, @QUIET),
        $STREAM->new(loop => $loop, fh => $far,  %receiver)
    );
}

subtest 'a Listener and a Stream meet at an abstract name' => sub {
    my ($name, $heard, $error) = abstract_name;
    my @listen   = (unix => $name, stream => { on_data => sub ($, $bytes) { $heard = $bytes } });
    my $listener = $LISTENER->new(loop => $loop, @listen);
    my $client   = $STREAM->connect(loop => $loop, unix => $name, @QUIET);
    $client->write('hello');
    wait_for $loop, sub { $heard };
    is_deeply [$listener->path, $client->peer->path], [$name, $name], 'both know it exactly';
    error_is exception(sub { $LISTENER->new(@listen) }), 'setup/bind', errno => EADDRINUSE;
    $_->close for $client, $listener->connections, $listener;

    $STREAM->connect(loop => $loop, unix => $name, @QUIET, on_error => sub ($, $seen) { $error = $seen });
    wait_for $loop, sub { $error };
    error_is $error, 'connect/connect', errno => ECONNREFUSED, path => $name;
    like "$error", qr/ for \@linux-event\@$$-/, 'whose text has no NUL';

    refused sub { $LISTENER->new(@listen, permissions => oct 600) }, 'cannot protect an abstract name';
    refused sub { $LISTENER->new(@listen, unix => $_) }, 'without NUL' for "\0", "a\0b";
    refused sub { $STREAM->connect(@QUIET, unix => $_) }, 'without NUL' for "\0", "a\0b";
};

subtest 'Dgrams answer each other at abstract names' => sub {
    my ($server_name, $client_name, @log) = (abstract_name, abstract_name);
    my $server = $DGRAM->new(
        loop        => $loop,
        unix        => $server_name,
        on_datagram => sub ($self, $, $peer) { $self->send($peer->path, to => $peer) }
    );
    my $client = $DGRAM->connect(
        loop        => $loop,
        unix        => $server_name,
        local_unix  => $client_name,
        on_datagram => sub ($, $payload, $peer) { push @log, $payload, $peer->path }
    );
    $client->send('');
    wait_for $loop, sub { @log };
    is_deeply \@log, [$client_name, $server_name], 'each sees the name of the other';
    $_->close for $client, $server;
};

subtest 'peer_credentials names the other process' => sub {
    my ($path, $seen) = socket_path;
    my $listener = $LISTENER->new(
        loop   => $loop,
        unix   => $path,
        stream => { @QUIET, on_ready => sub ($stream) { $seen = $stream->peer_credentials; $stream->close } }
    );
    my (undef, $pid) =
        run_perl('-MIO::Socket::UNIX', '-e', 'IO::Socket::UNIX->new(shift) and print $$', $path);
    wait_for $loop, sub { $seen };
    is_deeply $seen, { pid => $pid, uid => $>, gid => 0 + $) =~ s/ .*//r }, 'pid, uid and gid';
    refused sub { $STREAM->connect(unix => $path, @QUIET)->peer_credentials },   'not established';
    refused sub { $STREAM->new(fh => (tcp_pair)[0], @QUIET)->peer_credentials }, 'requires a Unix socket';
    $listener->close;
};

subtest 'handles arrive in order, no later than their bytes, behind a long queue' => sub {
    my ($before, @waiting, @log) = fd_count;
    my ($sender, $receiver) = connected(
        framer          => 'Line',
        receive_handles => 1,
        on_message      => sub ($self, $line) {
            push @waiting, $self->take_handles;
            push @log, $line =~ /\Ax/ ? length $line : map { scalar readline $_ } splice @waiting, 0, $line;
        }
    );
    ok $sender->send_handles("1\n", pipe_with('a')), 'send_handles returns as write does';
    $sender->write('x' x 900_000 . "\n");
    $sender->send_handles("2\n", pipe_with('b'), pipe_with('c'));
    $sender->write("x\n");
    $sender->send_handles('0' x 500_000 . "1\n", pipe_with('d'));
    $sender->send_handles("0\n");
    $sender->write("xx\n");
    wait_for $loop, sub { @log == 7 };
    is "@log", 'a 900000 b c 1 d 2', 'although the sender closed its own at once';
    $_->close for $sender, $receiver;
    is fd_count, $before, 'and no descriptor is left';
};

subtest 'short reads bring each handle once' => sub {
    my ($input,  @handles)  = '';
    my ($sender, $receiver) = connected(
        receive_handles => 1,
        tuning          => { read_size => 3 },
        on_data         => sub ($self, $bytes) { $input .= $bytes; push @handles, $self->take_handles }
    );
    $sender->write('0123456789');
    $sender->send_handles('0123456789', pipe_with($_)) for 'a', 'b';
    wait_for $loop, sub { length $input == 30 };
    is_deeply [map { scalar readline $_ } @handles], ['a', 'b'], 'in order';
    $_->close for $sender, $receiver;
};

subtest 'a recipe and connect take receive_handles' => sub {
    my ($name, $returned) = abstract_name;
    my $listener = $LISTENER->new(
        loop   => $loop,
        unix   => $name,
        stream => {
            receive_handles => 1,
            on_data         => sub ($self, $) { $self->send_handles('.', $self->take_handles) }
        }
    );
    my $client = $STREAM->connect(
        loop            => $loop,
        unix            => $name,
        receive_handles => 1,
        on_data         => sub ($self, $) { ($returned) = $self->take_handles }
    );
    pipe my $reader, my $writer or die "pipe: $!";
    print {$writer} 'buffered, ';
    $client->send_handles('.', $writer);
    wait_for $loop, sub { $returned };
    ok fcntl($returned, F_GETFD, 0) & FD_CLOEXEC, 'the handle is close-on-exec';
    print {$returned} 'written';
    close $_ for $returned, $writer;
    is readline($reader), 'buffered, written', 'and can be written';
    $_->close for $client, $listener->connections, $listener;
};

subtest 'handles that nobody takes are closed' => sub {
    my ($before, $heard)    = fd_count;
    my ($sender, $receiver) = connected(on_data => sub (@) { $heard++ });
    $sender->send_handles('.', pipe_with(''));
    wait_for $loop, sub { $heard };
    is fd_count, $before + 2, 'without the option';
    refused sub { $receiver->take_handles }, 'receive_handles => 1';

    is $receiver->receive_handles(1), 1, 'which a method turns on';
    $sender->send_handles('.', pipe_with(''));
    wait_for $loop, sub { $heard == 2 };
    is fd_count, $before + 3, 'so that one waits';
    $_->close for $sender, $receiver;
    is fd_count, $before, 'until the Stream closes';
};

subtest 'mistakes' => sub {
    my ($sender, $receiver) = connected(@QUIET);
    my $tcp = $STREAM->new(fh => (tcp_pair)[0], @QUIET);
    refused sub { $sender->send_handles('',        \*STDIN) },          'must not be empty';
    refused sub { $sender->send_handles("\x{100}", \*STDIN) },          'byte string';
    refused sub { $sender->send_handles('.',       $_) },               'must be a filehandle' for undef, {};
    refused sub { $sender->send_handles('.',       (\*STDERR) x 254) }, 'at most 253';
    refused sub { $tcp->send_handles('.', \*STDERR) }, 'requires a Unix socket';
    like exception(sub { $tcp->receive_handles(1) }), qr/only for Unix sockets/, 'receive_handles on TCP';
    $_->close for $sender, $receiver;
    refused sub { $sender->send_handles('.', \*STDERR) }, 'closed';
};

# Runs a program under a limit on descriptors. It has a $sender, and a receiver that logs what it sees.
sub with_limit ($limit, $program) {
    my $source = <<~'PERL' . $program;
        use v5.36; use Linux::Event::Loop; use Linux::Event::IO::Sock::Stream; use Socket;
        my ($class, $loop, $rest) = ('Linux::Event::IO::Sock::Stream', Linux::Event::Loop->new);
        alarm 60;
        socketpair my $near, my $far, AF_UNIX, SOCK_STREAM, 0 or die $!;
        my $sender   = $class->new(fh => $near, on_data => sub (@) { });
        my @receiver = (loop => $loop, receive_handles => 1);
        my $receiver = $class->new(@receiver, fh => $far, on_data => sub ($, $bytes) { print $bytes },
            on_error => sub ($self, $e) { printf ' %s/%d ', $e->type, $e->errno; $rest = $self->detach });
        sub finish () {
            $class->new(@receiver, fh => $rest,
                on_data => sub ($self, $bytes) { print $bytes, scalar(() = $self->take_handles); $loop->stop });
            $loop->run;
        }
        PERL
    open my $child, '-|', 'sh', '-c', "ulimit -n $limit 2>/dev/null || exit; exec \"\$@\"", 'sh', $^X,
        (map { "-I$_" } @INC), '-e', $source
        or die "sh: $!";
    return scalar readline $child;
}

is with_limit(64, <<'PERL'), ' resource/' . EMFILE . ' earlylate5', 'a shortage of descriptors loses nothing';
    $sender->write('early');
    $sender->send_handles('late', (\*STDERR) x 5);
    my @filler;
    while (open my $copy, '>&', \*STDERR) { push @filler, $copy }
    splice @filler, 0, 2;
    $loop->run_once until $rest;
    @filler = ();
    finish;
PERL

SKIP: {
    my $output = with_limit(2048, <<'PERL') // skip 'needs 2048 descriptors', 1;
    for (1 .. 4) { $sender->send_handles($_, (\*STDERR) x 250); $loop->run_once }
    $sender->send_handles('5', (\*STDERR) x 24);
    $sender->send_handles('late', \*STDERR);
    $loop->run_once until $rest;
    print scalar(() = $receiver->take_handles), ' ';
    finish;
PERL
    is $output, '12345 resource/' . ETOOMANYREFS . ' 1024 late1', 'at most 1,024 handles wait';
}

done_testing;

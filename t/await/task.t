use v5.36;

use lib 't/lib';
use Local::Await qw(require_async);
BEGIN { require_async() }

use Future::AsyncAwait;
use Test::More;

use Linux::Event::IO::Sock::Listener;
use Local::Certificates qw(has_openssl self_signed);
use Local::Loop         qw(guard warnings_of);
use Local::Test         qw(read_available refused reset_connection wait_for);

local $SIG{__WARN__} = sub ($warning) { fail "warned: $warning" };

my $loop = Linux::Event::Loop->new;

sub serve ($task, @recipe) {
    my $recipe = { task => $task, @recipe };
    return Linux::Event::IO::Sock::Listener->new(
        loop   => $loop,
        host   => '127.0.0.1',
        port   => 0,
        stream => $recipe
    );
}

sub client ($listener, @options) {
    return Linux::Event::IO::Sock::Stream->connect(
        loop => $loop,
        host => '127.0.0.1',
        port => $listener->port,
        pull => 1,
        @options
    );
}

# All that the server sends before it closes.
async sub exchange ($listener, $request, @options) {
    my ($client, $reply) = (client($listener, @options), '');
    $client->end($request);
    while (defined(my $bytes = await $client->recv)) { $reply .= $bytes }
    return $reply;
}

async sub shout ($stream) {
    while (defined(my $line = await $stream->read_line)) {
        await $stream->drained if !$stream->write("\U$line\n");
    }
}

subtest 'a task runs for each connection, which closes when it returns' => sub {
    my $listener = serve(\&shout);
    is_deeply [Future->needs_all(map { exchange($listener, "a$_\nb\n") } 1 .. 3)->get],
        [map { "A$_\nB\n" } 1 .. 3], 'replies';
    my $long = "line\n" x 100_000;
    ok exchange($listener, $long)->get eq uc $long, 'a long exchange';
    is $listener->close->connections, 0, 'none is left';
};

subtest 'over TLS the task starts after the handshake, and ready fails with the TLS Error' => sub {
    plan skip_all => 'needs openssl' if !has_openssl();
    my $identity = self_signed('localhost');
    my $listener = serve(\&shout, tls => { $identity->%{qw(cert_file key_file)} });
    my @trusting = (tls => { server_name => 'localhost', ca_file => $identity->{cert_file} });
    my $long     = "line\n" x 50_000;
    ok exchange($listener, $long, @trusting)->get eq uc $long, 'a long exchange';
    my $client = client($listener, @trusting);
    ok $client->ready->get->is_transport_ready, 'ready';
    $client->close;
    is client($listener, tls => { server_name => 'localhost' })->ready->failure->type, 'tls', 'not trusted';
    $listener->drain(timeout => 0);
};

subtest 'the whole reply arrives, though the request is unread' => sub {
    my $listener = serve(async sub ($stream) { await $stream->recv; $stream->write('x' x (4 << 20)) });
    is length exchange($listener, 'y' x (1 << 20))->get, 4 << 20, 'its length';
    $listener->close;
};

subtest 'a task may be a plain sub, and on_ready runs first' => sub {
    my $listener = serve(
        sub ($stream) { $stream->write($stream->read_line->get) },
        on_ready => sub ($stream) { $stream->write('hello ') }
    );
    is exchange($listener, "you\n")->get, 'hello you', 'the reply';
    $listener->close;
};

subtest 'a task works with a class that has its own new' => sub {
    @Local::Own::ISA = 'Linux::Event::IO::Sock::Stream';
    sub Local::Own::new ($class, @options) { Linux::Event::IO::Sock::Stream::new($class, @options) }
    my $listener = serve(\&shout, class => 'Local::Own');
    is exchange($listener, "a\n")->get, "A\n", 'the reply';
    $listener->close;
};

subtest 'what the peer does ends a task in silence' => sub {
    my $ended    = 0;
    my $listener = serve(
        async sub ($stream) {
            my $guard = guard(sub { $ended++ });
            await $stream->read_line(timeout => await $stream->read_line);
        },
        tuning => { max_buffer => 100 },
    );
    my %act = (
        'half a line' => sub ($peer) { syswrite $peer, 'half'; shutdown $peer, 1 },
        'a long line' => sub ($peer) { syswrite $peer, 'x' x 200 },
        'silence'     => sub ($peer) { syswrite $peer, "0.001\n" },
        'a reset'     => \&reset_connection,
    );
    for my $name (sort keys %act) {
        my $peer = IO::Socket::INET->new(PeerAddr => '127.0.0.1', PeerPort => $listener->port) or die $@;
        wait_for($loop, sub { $listener->connections });
        $act{$name}->($peer);
        wait_for($loop, sub { !$listener->connections && $ended });
        is $ended--, 1, $name;
    }
    $listener->close;
};

subtest 'any other failure closes the connection and is reported, and the server goes on' => sub {
    for my $task (
        async sub ($stream) { await $stream->recv; die "oops\n" },
        sub ($stream) { $stream->recv->get; die "oops\n" }
        )
    {
        my $listener = serve($task);
        is_deeply [warnings_of sub { exchange($listener, 'x')->get }],
            ["a task failed, and its connection was closed: oops\n"], 'a warning';
        my @handled;
        $loop->set_exception_handler(sub ($error, $stream) { push @handled, $error, $stream->state });
        exchange($listener, 'x')->get;
        $loop->set_exception_handler(undef);
        is_deeply \@handled, ["oops\n", 'closed'], 'or the handler';
        $listener->close;
    }
};

subtest 'a close does not cancel a task that waits for something else, and drain waits for it' => sub {
    my ($gate, @seen) = Future->new;
    my $listener =
        serve(async sub ($stream) { await $stream->recv; $stream->close; await $gate; push @seen, 'task' });
    exchange($listener, 'x')->get;
    $listener->drain(timeout => 1000, on_done => sub ($, $forced) { push @seen, "done $forced" });
    $loop->run_for(0.01);
    is_deeply \@seen, [], 'waiting';
    $gate->done;
    is_deeply [@seen, $loop->alive], ['task', 'done 0', 0], 'finished';
};

subtest 'drain cancels the tasks left at its timeout' => sub {
    my ($started, $freed, $forced) = (0, 0);
    my $listener = serve(
        async sub ($stream) {
            my $guard = guard(sub { $freed++ });
            eval { await($started++ ? $stream->recv : $loop->sleep(1000)); 1 } or note $@;
            fail 'resumed';
        }
    );
    my @clients = map { client($listener) } 1 .. 2;
    wait_for($loop, sub { $started == 2 });
    refused sub { $listener->drain(timeout => 1, colour => 1) }, 'unknown options: colour';
    $listener->drain(timeout => 0.01, on_done => sub ($, $count) { $forced = $count });
    wait_for($loop, sub { defined $forced });
    is_deeply [$freed, $forced], [2, 2], 'freed, and their connections closed';
    $_->close for @clients;
};

subtest 'misuse is refused' => sub {
    refused sub { serve('name') }, 'task must be a coderef';
    refused sub {
        serve(\&shout, on_data => sub { });
    }, 'pull and task cannot be combined with on_data';
    refused sub { serve(\&shout, pull => 0) }, 'task cannot be combined with pull => 0';
};

wait_for($loop, sub { !$loop->alive });
is_deeply $loop->why_alive, [], 'nothing is left';

done_testing;

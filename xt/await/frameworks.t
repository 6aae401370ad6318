use v5.36;

use Test::More;

use lib 't/lib';
use Local::Backends ();
use Local::Await    qw(kind_of pull_stream);
use Local::Test     qw(exception wait_for);

use Future::AsyncAwait;
use IO::Async::Loop;
use Linux::Event::IO::Sock::Listener;
use Mojo::IOLoop;
use Mojo::Promise;
use Mojo::UserAgent;
use Mojolicious;

alarm 300;
local $SIG{__WARN__} = sub ($warning) { fail "warned: $warning" };

my ($loop, $io_async) = (Linux::Event::Loop->default, IO::Async::Loop->new);
is ref $io_async,                        'IO::Async::Loop::LinuxEvent', 'IO::Async runs on the Loop';
is ref Mojo::IOLoop->singleton->reactor, 'Mojo::Reactor::LinuxEvent',   'and so does Mojo';

my %FOREIGN = (
    'IO::Async::Future' => sub () { $io_async->delay_future(after => 0.001) },
    'Mojo::Promise'     => sub () { Mojo::Promise->timer(0.001) },
    'Future::IO'        => sub () { Future::IO->sleep(0.001) },
);

sub serve ($task) {
    my %place = (loop => $loop, host => '127.0.0.1', port => 0);
    return Linux::Event::IO::Sock::Listener->new(%place, stream => { task => $task, framer => 'Line' });
}

async sub ask ($listener, @lines) {
    my %place  = (loop => $loop, host => '127.0.0.1', port => $listener->port);
    my $client = Linux::Event::IO::Sock::Stream->connect(%place, pull => 1, framer => 'Line');
    my @answers;
    for my $line (@lines) { $client->send($line); push @answers, await $client->recv }
    $client->close;
    return join ',', map { $_ // 'EOF' } @answers;
}

for my $name (sort keys %FOREIGN) {
    my $pause = $FOREIGN{$name};
    for my $is_first (0, 1) {
        my $listener = serve(
            async sub ($stream) {
                await $pause->() if $is_first;
                while (defined(my $line = await $stream->recv)) {
                    await $pause->();
                    return if $line eq 'bye';
                    $stream->send(uc $line);
                }
            }
        );
        is ask($listener, qw(a b bye))->get, 'A,B,EOF',
            "a task awaits $name " . ($is_first ? 'first' : 'later');
        $listener->close;
    }
}

subtest 'their failures reach the Loop\'s handler, and drain cancels a task that waits for them' => sub {
    my @handled;
    $loop->set_exception_handler(sub ($error, $) { push @handled, $error });
    my $failing =
        serve(async sub ($stream) { await $stream->recv; await Mojo::Promise->timeout(0, "late\n") });
    is_deeply [ask($failing, 'a')->get, @handled], ['EOF', "late\n"], 'the failure';
    $loop->set_exception_handler(undef);
    $failing->close;

    for my $never (Mojo::Promise->new, $io_async->new_future) {
        my ($has_started, $forced);
        my $listener = serve(async sub ($stream) { await $stream->recv; $has_started = 1; await $never });
        my $client   = ask($listener, 'a');
        wait_for($loop, sub { $has_started });
        $listener->drain(timeout => 0, on_done => sub ($, $count) { $forced = $count });
        wait_for($loop, sub { defined $forced });
        is_deeply [$client->get, $forced], ['EOF', 1], ref $never;
    }
};

my $shouting = serve(
    async sub ($stream) {
        while (defined(my $line = await $stream->recv)) { $stream->send(uc $line) }
    }
);

subtest 'a Mojolicious action awaits ours' => sub {
    my $app = Mojolicious->new;
    $app->log->level('fatal');
    $app->routes->get(
        '/:word' => async sub ($controller) {
            await Mojo::Promise->timer(0) if $controller->param('late');
            await $loop->sleep(0.001);
            $controller->render(text => await ask($shouting, $controller->param('word')));
        }
    );
    my $agent = Mojo::UserAgent->new;
    $agent->server->app($app);
    my @bodies;
    Mojo::Promise->all(map { $agent->get_p($_) } '/one', '/two?late=1')->then(sub (@results) {
        @bodies = map { $_->[0]->result->body } @results;
    })->wait;
    is_deeply \@bodies, [qw(ONE TWO)], 'the replies';
};

subtest 'an IO::Async program awaits ours, and mixes it with its own' => sub {
    my ($stream, $far) = pull_stream($loop);
    my $program = async sub () {
        await $io_async->delay_future(after => 0);
        $io_async->later(sub { syswrite $far, "one\ntwo\n" });
        return (await $stream->read_line, await $stream->read_line, await ask($shouting, 'three'));
    };
    is_deeply [$io_async->await($program->())->get], [qw(one two THREE)], 'the lines';

    my $race = Future->wait_any($io_async->timeout_future(after => 0.001), $stream->read_line);
    is exception(sub { $race->get }) =~ s/ at .*//sr, 'Timeout', 'their timeout cancels our read';
    my $chain = $io_async->delay_future(after => 0)->then(sub (@) { $stream->recv(timeout => 0) });
    is kind_of(scalar $chain->failure), 'timeout/recv', 'our failure passes through their sequence';
    $stream->close;
};

done_testing;

use v5.36;

use Scalar::Util qw(refaddr weaken);
use Test::More;

use lib 't/lib';
use Local::Sockets qw(client_of now read_bytes read_to_eof settle socket_path);
use Local::Test    qw(exception refused wait_for);

use Linux::Event::IO::Sock::Listener;
use Linux::Event::Loop;

my $LISTENER = 'Linux::Event::IO::Sock::Listener';
my $loop     = Linux::Event::Loop->new;

# Returns a Listener and its clients, all accepted. Each Stream's data is its number.
sub serving ($count, %callbacks) {
    my $listener = $LISTENER->new(
        loop   => $loop,
        unix   => socket_path,
        stream => {
            on_data => sub ($stream, $bytes) { $stream->write($bytes) },
            on_eof  => sub ($stream) { $stream->close },
            %callbacks,
        },
        on_accept => sub ($listener, $stream) { $stream->data($listener->accepted) },
    );
    my @clients = map { client_of $listener } 1 .. $count;
    wait_for $loop, sub { $listener->accepted == $count };
    return ($listener, @clients);
}

sub numbers_of ($listener) {
    return join ' ', sort map { $_->data } $listener->connections;
}

# Returns the list that on_done adds its count to.
sub start_drain ($listener, @options) {
    my @forced;
    my $address  = refaddr $listener;
    my $returned = $listener->drain(
        @options,
        on_done => sub ($drained, $count) {
            is refaddr $drained, $address, 'on_done gets the Listener';
            push @forced, $count;
        },
    );
    is refaddr $returned, $address, 'drain returns the Listener';
    is_deeply \@forced, [], 'on_done does not run inside drain';
    return \@forced;
}

subtest 'connections lists the open Streams of this Listener' => sub {
    my ($listener, @clients) = serving(4);
    my ($other,    $client)  = serving(1);
    is numbers_of($listener), '1 2 3 4', 'all at first';

    my %stream = map { $_->data => $_ } $listener->connections;
    $stream{2}->close;
    my $socket = $stream{4}->detach;
    is numbers_of($listener),        '1 3', 'not the closed or detached ones';
    is numbers_of($listener->close), '1 3', 'also once the Listener is closed';
    $_->close for $listener->connections;
    is_deeply [$listener->connections], [], 'then none';
    is numbers_of($other), '1', 'another Listener keeps its own';
    $_->close for $other->connections, $other;
};

for my $options ([], [timeout => 600]) {
    subtest "drain(@$options) waits for the last Stream" => sub {
        my ($listener, @clients) = serving(2);
        my $forced = start_drain($listener, @$options);
        is $listener->state, 'closed', 'the Listener closes at once';
        ok !-e $listener->path, 'and its path goes';

        close $clients[0];
        wait_for $loop, sub { numbers_of($listener) eq '2' };
        syswrite $clients[1], 'still here';
        is read_bytes($loop, $clients[1], 10), 'still here', 'the other Stream is served meanwhile';
        is_deeply $forced, [], 'not done yet';

        close $clients[1];
        wait_for $loop, sub { @$forced };
        settle $loop;
        is_deeply $forced, [0], 'done once, with none forced';
        is $loop->alive, 0, 'nothing keeps the Loop busy';
    };
}

subtest 'the timeout closes those that are left' => sub {
    my @closed;
    my ($listener, @clients) = serving(3, on_close => sub ($stream) { push @closed, $stream->data });
    my $started = now;
    my $forced  = start_drain($listener, timeout => 0.1);
    $_->close for grep { $_->data == 2 } $listener->connections;
    wait_for $loop, sub { @$forced };
    cmp_ok now() - $started, '>=', 0.1, 'not early';
    is_deeply $forced,        [2],       'two were forced';
    is_deeply [sort @closed], [1, 2, 3], 'each got on_close';
    is read_to_eof($loop, $clients[0]), '', 'their clients see the end';
};

subtest 'a timeout of 0 closes them on the next turn' => sub {
    my ($listener, @clients) = serving(2);
    my $forced = start_drain($listener, timeout => 0);
    wait_for $loop, sub { @$forced };
    is_deeply $forced, [2], 'both were forced';
};

subtest 'with no connections, on_done still comes from the Loop' => sub {
    my ($listener) = serving(0);
    my $forced = start_drain($listener, timeout => 600);
    $loop->run_until_idle;
    is_deeply $forced, [0], 'before run_until_idle returns';
};

subtest 'on_done does not run inside the close of the last Stream' => sub {
    my ($listener, $client) = serving(1);
    my $forced = start_drain($listener);
    $_->close for $listener->connections;
    is_deeply $forced, [], 'not inside close';
    wait_for $loop, sub { @$forced };
    is_deeply $forced, [0], 'but from the Loop';
};

subtest 'a detached Stream is not waited for' => sub {
    my ($listener, $client) = serving(1);
    my $forced  = start_drain($listener);
    my @sockets = map { $_->detach } $listener->connections;
    wait_for $loop, sub { @$forced };
    is_deeply $forced, [0], 'done';
};

subtest 'on_done is optional' => sub {
    my ($listener, $client) = serving(1);
    $listener->drain(timeout => 0.01);
    is read_to_eof($loop, $client), '', 'the timeout still closes the Stream';
};

subtest 'a drain goes on without a reference to the Listener' => sub {
    my ($listener, $client) = serving(1);
    my $forced = start_drain($listener, timeout => 0.01);
    weaken $listener;
    wait_for $loop, sub { @$forced };
    settle $loop;
    is_deeply $forced, [1], 'it finishes';
    is $listener, undef, 'and then the Listener is freed';
};

subtest 'an on_close that dies does not stop the drain' => sub {
    my ($listener, @clients) = serving(3, on_close => sub ($stream) { die "oops\n" if $stream->data == 2 });
    my $forced = start_drain($listener, timeout => 0.01);
    is exception(sub {
        wait_for $loop, sub { @$forced }
        }),
        "oops\n", 'the exception leaves the driver';
    wait_for $loop, sub { @$forced };
    is_deeply [@$forced, $listener->connections], [3], 'all are closed and counted';
};

subtest 'bad arguments are refused, and close nothing' => sub {
    my ($listener) = serving(0);
    refused sub { $listener->drain(timeout => $_) }, 'timeout must be a non-negative number of seconds'
        for -1, 'soon';
    refused sub { $listener->drain(on_done => 'name') }, 'on_done must be a coderef';
    refused sub { $listener->drain(colour  => 1) },      'unknown options: colour';
    is $listener->state, 'listening', 'still listening';
    $listener->close;
};

done_testing;

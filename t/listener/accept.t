use v5.36;

use Fcntl        qw(F_GETFD F_GETFL FD_CLOEXEC O_NONBLOCK);
use Scalar::Util qw(refaddr weaken);
use Test::More;

use lib 't/lib';
use Local::Sockets qw(client_of port_of read_bytes read_to_eof recording settle socket_path);
use Local::Test    qw(exception reset_connection wait_for);

use Linux::Event::IO::Sock::Listener;
use Linux::Event::IO::Sock::Stream;
use Linux::Event::Loop;

my $LISTENER = 'Linux::Event::IO::Sock::Listener';
my $STREAM   = 'Linux::Event::IO::Sock::Stream';
my $loop     = Linux::Event::Loop->new;
my @input    = (on_data => sub (@) { });

sub listener (@options) {
    return $LISTENER->new(loop => $loop, host => '127.0.0.1', port => 0, stream => {@input}, @options);
}

# A Unix client is in the backlog as soon as its connect returns.
sub unix_listener (@options) {
    return $LISTENER->new(loop => $loop, unix => socket_path, stream => {@input}, @options);
}

sub first_stream ($listener) {
    wait_for $loop, sub { $listener->connections };
    return ($listener->connections)[0];
}

sub shut ($listener) { $_->close for $listener->connections, $listener }

# An override of new that does whatever the recipe's data says.
package Overriding {
    use parent -norequire, 'Linux::Event::IO::Sock::Stream';
    sub new ($class, %options) { return $class->SUPER::new(%options, $options{data}->(%options)) }
}

subtest 'the order of acceptance' => sub {
    my ($events, %callbacks) = recording;
    my ($listener, %passed);
    my $in_new = sub (%options) {
        %passed = %options;
        push @$events, 'new after ' . $listener->accepted;
        return;
    };
    $listener = listener(
        stream    => { class => 'Overriding', data => $in_new, %callbacks },
        on_accept => sub ($self, $stream) {
            push @$events, 'accept';
            is refaddr $self, refaddr $listener, 'on_accept gets the Listener';
            is ref $stream,   'Overriding',      'and a Stream of the class';
            ok $loop->has($stream), 'which has joined the Loop';
            is $stream->state, 'active', 'and is active';
        },
    );
    my $client = client_of $listener;
    syswrite $client, 'hello';
    wait_for $loop, sub { @$events >= 4 };
    is_deeply $events, ['new after 1', 'accept', 'ready', 'data hello'],
        'count, new, on_accept, on_ready, input';

    is fileno $passed{fh},  first_stream($listener)->fd, 'new gets fh';
    is $passed{peer}->port, port_of($client),            'and peer';
    is_deeply + { %passed{ keys %callbacks } }, \%callbacks, 'and the callbacks';
    ok exists $passed{transport} && !defined $passed{transport}, 'and an undefined transport';
    ok !exists $passed{loop},                                    'but no loop';
    shut $listener;
};

subtest 'an override of new may change data and callbacks' => sub {
    my $changes =
        sub (@) { (data => 'changed', on_data => sub ($stream, $bytes) { $stream->write($stream->data) }) };
    my $listener = listener(
        stream => { class => 'Overriding', data => $changes, tuning => { idle_timeout => 99 }, @input });
    my $client = client_of $listener;
    syswrite $client, '?';
    is read_bytes($loop, $client, 7),         'changed', 'both apply';
    is first_stream($listener)->idle_timeout, 99,        'and so does the tuning of the recipe';
    shut $listener;
};

subtest 'an accepted Stream' => sub {
    my $listener = listener();
    my $client   = client_of $listener;
    weaken(my $stream = first_stream($listener));
    is ref $stream, $STREAM, 'is of the base class by default';
    is_deeply [$stream->peer->host, $stream->peer->port], ['127.0.0.1', port_of($client)], 'knows its peer';
    is_deeply [$stream->local->host, $stream->local->port], ['127.0.0.1', $listener->port],
        'and its own address';
    ok fcntl($stream->fh, F_GETFL, 0) & O_NONBLOCK, 'is nonblocking';
    ok fcntl($stream->fh, F_GETFD, 0) & FD_CLOEXEC, 'is close-on-exec';
    $stream->close;
    is $stream, undef, 'is freed once closed';

    $client = client_of $listener;
    my $closed = first_stream($listener)->close;
    is_deeply [$closed->peer->port, $closed->local->port], [port_of($client), $listener->port],
        'has its addresses even if they are first asked for after close';
    shut $listener;
};

subtest 'on_accept may write, set data and pause' => sub {
    my ($events, %callbacks) = recording;
    my $listener = listener(
        stream    => { data => 'initial', %callbacks },
        on_accept => sub ($listener, $stream) {
            $stream->write($stream->data);
            $stream->data('own');
            $stream->pause_read;
        },
    );
    my $client = client_of $listener;
    syswrite $client, 'held';
    is read_bytes($loop, $client, 7), 'initial', 'the greeting arrives';
    settle $loop;
    is_deeply $events, ['ready'], 'input waits';
    is first_stream($listener)->resume_read->data, 'own', 'data is its own';
    wait_for $loop, sub { @$events > 1 };
    is $events->[1], 'data held', 'input follows resume_read';
    shut $listener;
};

subtest 'on_accept may close the Stream' => sub {
    my ($events, %callbacks) = recording;
    my $listener = listener(
        stream    => \%callbacks,
        on_accept => sub ($listener, $stream) { $stream->end('busy')->close }
    );
    is read_to_eof($loop, client_of($listener)), 'busy', 'the client is turned away';
    is_deeply $events, ['close'], 'on_ready does not run';
    shut $listener;
};

subtest 'an exception from on_ready leaves the driver, and loses no client' => sub {
    my $count = 0;
    my $listener =
        unix_listener(stream => { @input, on_ready => sub ($stream) { die "oops\n" if !$count++ } });
    my @clients = map { client_of $listener } 1 .. 3;
    is exception(sub {
        wait_for $loop, sub { $count }
        }),
        "oops\n", 'the exception is unchanged';
    wait_for $loop, sub { $count == 3 };
    is scalar(my @open = $listener->connections), 3,     'all three are open';
    is $listener->last_error,                     undef, 'it is no error of the Listener';
    shut $listener;
};

subtest 'a client that resets while it waits is no error of the Listener' => sub {
    my @errors;
    for my $class_options ([], [class => 'Overriding', data => sub (@) { return }]) {
        my $listener = listener(
            stream   => { @$class_options, on_data => sub ($stream, $bytes) { $stream->write($bytes) } },
            on_error => sub ($listener, $error) { push @errors, "$error" },
        );
        reset_connection client_of $listener;
        my $client = client_of $listener;
        syswrite $client, 'next';
        is read_bytes($loop, $client, 4), 'next', 'the next client is served';
        shut $listener;
    }
    is_deeply \@errors, [], 'nothing is reported';
};

for my $case (
    ['a turn accepts at most max_accept_per_tick', 5, [2, 4, 5], max_accept_per_tick => 2],
    ['the default is 256',      260, [256, 260]],
    ['0 accepts all that wait', 260, [260], max_accept_per_tick => 0],
    ['so does an edge-triggered Listener', 260, [260], max_accept_per_tick => 0, edge_triggered => 1],
    )
{
    my ($name, $waiting, $expected, @options) = @$case;
    subtest $name => sub {
        open my $limit, '<', '/proc/sys/net/core/somaxconn' or plan skip_all => "somaxconn: $!";
        plan skip_all => 'somaxconn is too low' if readline($limit) < $waiting;
        my $listener = unix_listener(@options, on_accept => sub ($listener, $stream) { $stream->close });
        client_of $listener for 1 .. $waiting;
        is_deeply [map { $loop->poll; $listener->accepted } @$expected], $expected,
            'accepted after each turn';
        shut $listener;
    };
}

for my $mode ([level => ()], [edge => (max_accept_per_tick => 0, edge_triggered => 1)]) {
    my ($name, @options) = @$mode;
    for my $case (
        ['pause', sub ($listener) { $listener->pause }],
        ['stop',  sub ($listener) { $loop->stop }],
        ['die',   sub ($listener) { die "oops\n" }],
        )
    {
        my ($action, $interrupt) = @$case;
        subtest "$action in on_accept drops no waiting client ($name-triggered)" => sub {
            my $listener =
                unix_listener(@options, on_accept => sub ($listener, $stream) { $interrupt->($listener) });
            my @clients = map { client_of $listener } 1 .. 3;
            for my $count (1 .. 3) {
                exception sub {
                    wait_for $loop, sub { $listener->accepted >= $count }
                };
                is $listener->accepted, $count, 'a pause holds the rest back' if $action eq 'pause';
                $listener->resume;
            }
            is $listener->accepted, 3, 'all are accepted';
            shut $listener;
        };
    }
}

for my $method (qw(close detach)) {
    subtest "$method in on_accept ends accepting, and that Stream goes on" => sub {
        my ($events, %callbacks) = recording;
        my $listener = unix_listener(
            stream    => \%callbacks,
            on_accept => sub ($listener, $stream) { $listener->$method }
        );
        my @clients = map { client_of $listener } 1 .. 3;
        syswrite $clients[0], 'first';
        wait_for $loop, sub { @$events >= 2 };
        is_deeply $events, ['ready', 'data first'], 'the first client is served';
        is $listener->accepted, 1, 'and no other';
        shut $listener;
    };
}

done_testing;

use v5.36;

use Errno        qw(ENOTSOCK);
use POSIX        qw(dup2);
use Scalar::Util qw(refaddr);
use Socket       qw(SHUT_RDWR);
use Linux::Event::Error;
use Test::More;

use lib 't/lib';
use Local::Sockets qw(client_of error_is read_bytes read_to_eof recording settle socket_path);
use Local::Test    qw(exception fd_count reset_connection wait_for);

use Linux::Event::IO::Sock::Listener;
use Linux::Event::Loop;

my $LISTENER = 'Linux::Event::IO::Sock::Listener';
my $loop     = Linux::Event::Loop->new;
my @echo     = (on_data => sub ($stream, $bytes) { $stream->write($bytes) });
my @tcp      = (host    => '127.0.0.1', port => 0);

# Its data collects the Errors, each with the state in which it was reported.
sub listener (@options) {
    my $on_error = sub ($listener, $error) {
        is refaddr $listener->last_error, refaddr $error, 'last_error is set before on_error';
        push $listener->data->@*, [$error, $listener->state];
    };
    my $listener = $LISTENER->new(loop => $loop, stream => {@echo}, on_error => $on_error, @options);
    $listener->data([]);
    return $listener;
}

sub reported ($listener, $state, $kind, @fields) {
    local $Test::Builder::Level = $Test::Builder::Level + 1;
    my @reports = $listener->data->@*;
    is scalar @reports, 1, 'one report';
    error_is $reports[0][0], $kind,
        fatal => 0,
        (map { $_ => $listener->$_ } qw(host port path)), @fields;
    is $reports[0][1], $state, "while $state";
}

sub still_serves ($listener, $client = client_of $listener) {
    local $Test::Builder::Level = $Test::Builder::Level + 1;
    syswrite $client, 'next';
    is read_bytes($loop, $client, 4), 'next', 'a client is served afterwards';
    $_->close for $listener->connections, $listener;
}

# Its new misbehaves once for each sub in the recipe's data.
package Fragile {
    use parent -norequire, 'Linux::Event::IO::Sock::Stream';

    sub new ($class, %options) {
        my $mischief = shift $options{data}->@* // sub ($build) { $build->() };
        return $mischief->(sub (@more) {
            $class->SUPER::new(%options, @more);
        });
    }
}

my $other_loop = Linux::Event::Loop->new;
for my $case (
    ['new dies',                    sub ($build) { die "no room\n" }, message => qr/no room/],
    ['new dies after it has built', sub ($build) { my $stream = $build->(); die "late\n" }],
    ['new returns no Stream',       sub ($build) { 'text' }],
    [
        'new passes a bad option',
        sub ($build) { $build->(colour => 1) },
        message => qr/unknown options: colour/
    ],
    [
        'new attaches to another Loop',
        sub ($build) { $build->(loop => $other_loop) },
        message => qr/not unattached/
    ],
    )
{
    my ($name, $mischief, @fields) = @$case;
    subtest $name => sub {
        my $accepts  = 0;
        my $listener = listener(
            @tcp,
            stream    => { class => 'Fragile', data => [$mischief], @echo },
            on_accept => sub (@) { $accepts++ }
        );
        is read_to_eof($loop, client_of($listener)), '', 'that connection is closed';
        reported $listener, 'listening', 'setup/accepted_socket', @fields;
        is_deeply [$listener->accepted, $accepts], [1, 0], 'it is counted, without on_accept';
        still_serves $listener;
    };
}

subtest 'an Error that new throws is passed on as it is' => sub {
    my $error    = Linux::Event::Error->new(type => 'policy', message => 'not you');
    my $listener = listener(
        @tcp,
        stream => {
            class => 'Fragile',
            data  => [sub ($build) {
                die $error;
            }],
            @echo
        }
    );
    read_to_eof $loop, client_of($listener);
    is refaddr $listener->last_error, refaddr $error, 'the same object';
    still_serves $listener;
};

for my $source ([TCP => @tcp], [Unix => unix => socket_path]) {
    my ($name, @source) = @$source;

    subtest "on_accept dies ($name)" => sub {
        my ($events, %callbacks) = recording;
        my $listener = listener(
            @source,
            stream    => { %callbacks, @echo },
            on_accept => sub ($listener, $stream) { die "not today \n" if $listener->accepted == 1 },
        );
        is read_to_eof($loop, client_of($listener)), '', 'that connection is closed';
        is_deeply $events, ['close'], 'with on_close and no on_ready';
        reported $listener, 'listening', 'callback/on_accept', message => 'not today';
        still_serves $listener;
    };

    subtest "the listening socket hangs up ($name)" => sub {
        my $listener = listener(@source);
        my $client   = client_of $listener;
        wait_for $loop, sub { $listener->accepted };
        my $descriptors = fd_count;
        shutdown $listener->fh, SHUT_RDWR or die "shutdown: $!";
        wait_for $loop, sub { $listener->last_error };
        settle $loop;

        reported $listener, 'failed', 'listener/watch', fatal => 1;
        ok $listener->is_terminal && !$listener->is_running, 'terminal';
        is_deeply [map { $listener->$_ } qw(fh fd loop)], [undef, undef, undef], 'released';
        is fd_count, $descriptors - 1, 'its socket is closed';
        ok !-e $listener->path, 'its path is removed' if $listener->is_unix;
        still_serves $listener, $client;
        is $listener->state, 'failed', 'close does not change the state';
    };
}

# The real socket stays in the epoll set, through a copy, while its number names a pipe.
subtest 'another accept error leaves it listening' => sub {
    my $listener = listener(@tcp);
    open my $copy, '<&', $listener->fd or die "dup: $!";
    pipe my $pipe, my $pipe_writer or die "pipe: $!";
    my $client = client_of $listener;

    dup2(fileno $pipe, $listener->fd) // die "dup2: $!";
    wait_for $loop, sub { $listener->last_error };
    dup2(fileno $copy, $listener->fd) // die "dup2: $!";

    reported $listener, 'listening', 'accept/accept', errno => ENOTSOCK;
    still_serves $listener, $client;
};

subtest 'errors of accepted Streams never reach the Listener' => sub {
    my ($events, %callbacks) = recording;
    my $listener = listener(@tcp, stream => \%callbacks);
    my $client   = client_of $listener;
    wait_for $loop, sub { @$events };
    reset_connection $client;
    wait_for $loop, sub { $events->[-1] eq 'close' };
    is_deeply $events,         [qw(ready error close)], 'the Stream hears of it';
    is_deeply $listener->data, [],                      'the Listener does not';
    $listener->close;
};

subtest 'the default on_error dies out of the driver' => sub {
    my $on_accept = sub ($listener, $stream) { die "not today\n" if $listener->accepted == 1 };
    my $listener  = $LISTENER->new(loop => $loop, @tcp, stream => {@echo}, on_accept => $on_accept);
    my $client    = client_of $listener;
    is exception(sub {
        wait_for $loop, sub { $listener->accepted }
        }),
        "listener failed: on_accept: not today\n", 'the message';
    is read_to_eof($loop, $client), '', 'that connection is closed';
    still_serves $listener;
};

package Server {
    use parent -norequire, 'Linux::Event::IO::Sock::Listener';
    sub on_accept ($self, $stream) { push $self->{calls}->@*, 'accept method'; die "no\n" }
    sub on_error  ($self, $error)  { push $self->{calls}->@*, 'error method' }
}

subtest 'callbacks may be methods, and an option wins' => sub {
    for my $case (
        [['accept method', 'error method']],
        [
            ['accept option', 'error method'],
            on_accept => sub ($self, @) { push $self->{calls}->@*, 'accept option'; die }
        ],
        [
            ['accept method', 'error option'],
            on_error => sub ($self, @) { push $self->{calls}->@*, 'error option' }
        ],
        )
    {
        my ($expected, @options) = @$case;
        my $server = Server->new(loop => $loop, @tcp, stream => {@echo}, @options);
        read_to_eof $loop, client_of($server);
        is_deeply $server->close->{calls}, $expected, "@$expected";
    }
};

done_testing;

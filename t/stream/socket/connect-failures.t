use v5.36;

use Errno  qw(EADDRINUSE EAFNOSUPPORT ECONNREFUSED ENODEV ENOENT ETIMEDOUT);
use POSIX  qw(strerror);
use Socket qw(AF_INET);
use Test::More;

use lib 't/lib';
use Local::Sockets qw(
    bound_socket error_is fill_backlog is_readable listening_socket now port_of recording settle
    socket_path unix_listening_socket
);
use Local::Test qw(exception fd_count wait_for);

use Linux::Event::IO::Sock::Stream;
use Linux::Event::Loop;

my $STREAM = 'Linux::Event::IO::Sock::Stream';
my $loop   = Linux::Event::Loop->new;

my $refusing = bound_socket;
my $server   = listening_socket;
my $silent   = bound_socket;
my $filler   = fill_backlog $silent;

my ($absent_path, $stale_path, $full_path) = map { socket_path } 1 .. 3;
unix_listening_socket $stale_path;
my $full        = unix_listening_socket $full_path;
my $unix_filler = fill_backlog $full;

sub at      ($socket) { return (host  => '127.0.0.1', port    => port_of($socket)) }
sub because ($errno)  { return (errno => $errno,      message => strerror($errno)) }

my @expired = (errno => ETIMEDOUT, message => 'connection deadline expired');

# A name, the options of connect, and the Error.
my @failures = (
    [
        'a refused port', [at($refusing)], 'connect/connect', because(ECONNREFUSED), at($refusing),
        attempts => 1,
        path     => undef,
        family   => undef
    ],
    [
        'a host is reported as given',
        [at($refusing), host => '[127.0.0.1]'],
        'connect/connect',
        host => '[127.0.0.1]'
    ],
    [
        'a missing path', [unix => $absent_path], 'connect/connect', because(ENOENT),
        path     => $absent_path,
        attempts => 1,
        host     => undef,
        family   => undef
    ],
    [
        'a path where nobody listens',
        [unix => $stale_path],
        'connect/connect',
        because(ECONNREFUSED),
        path => $stale_path
    ],
    [
        'a refused packed address', [sockaddr => getsockname($refusing), family => AF_INET],
        'connect/connect',
        because(ECONNREFUSED),
        family   => AF_INET,
        attempts => 1,
        host     => undef,
        path     => undef
    ],
    [
        'a family without sockets', [sockaddr => pack('S x14', 250), family => 250], 'socket/socket',
        because(EAFNOSUPPORT),
        family   => 250,
        attempts => 1
    ],
    [
        'a server that does not answer', [at($silent), timeout => 0.05],
        'timeout/connect',               @expired,
        at($silent),                     attempts => 1
    ],
    [
        'a Unix backlog that stays full', [unix => $full_path, timeout => 0.1], 'timeout/connect', @expired,
        path     => $full_path,
        attempts => 1
    ],
    [
        'a local port in use', [at($server), local_port => port_of($silent)], 'socket_configuration/bind',
        because(EADDRINUSE),
        option => 'local_port',
        port   => port_of($silent)
    ],
    [
        'a local address in use',    [at($server), local_host => '127.0.0.1', local_port => port_of($silent)],
        'socket_configuration/bind', because(EADDRINUSE),
        option => 'local_host',
        at($silent)
    ],
    [
        'a local address of the other family', [at($server), local_host => '::1'],
        'socket_configuration/bind',
        option  => 'local_host',
        message => qr/address family does not match/,
        at($server)
    ],
    [
        'an unknown interface',
        [at($server), bind_device => 'no-such-if'],
        'socket_configuration/setsockopt',
        because(ENODEV),
        option => 'bind_device'
    ],
);

subtest 'a timeout never comes early' => sub {
    my $started = now;
    my $stream  = $STREAM->connect(loop => $loop, at($silent), timeout => 0.15, on_data => sub (@) { });
    wait_for $loop, sub { $stream->is_closed };
    cmp_ok now() - $started, '>=', 0.15, 'the whole time has passed';
};

for my $failure (@failures) {
    my ($name, $options, $kind, @fields) = @$failure;
    subtest $name => sub {
        my ($events, %callbacks) = recording;
        my $descriptors = fd_count;
        my $stream      = $STREAM->connect(
            loop => $loop,
            @$options,
            %callbacks,
            on_error => sub ($stream, $error) {
                push @$events, 'error';
                error_is $error, $kind, @fields;
                is $stream->last_error, $error, 'last_error is set already';
                ok !$stream->is_closed, 'the Stream is not closed yet';
            },
        );
        is_deeply $events, [], 'nothing is delivered inside connect';
        wait_for $loop, sub { $stream->is_closed };
        settle $loop;
        is_deeply $events, [qw(error close)], 'on_error, then on_close';
        is fd_count, $descriptors, 'no descriptor is left';
    };
}

ok !is_readable($server), 'no failed configuration went on to connect';

subtest 'nothing is delivered inside add' => sub {
    my ($events, %callbacks) = recording;
    my $stream = $loop->add($STREAM->connect(unix => $absent_path, %callbacks));
    is_deeply $events, [], 'though the outcome is known';
    wait_for $loop, sub { $stream->is_closed };
    is_deeply $events, [qw(error close)], 'the Loop delivers it';
};

subtest 'without on_error the Stream warns, and closes' => sub {
    my @warnings;
    local $SIG{__WARN__} = sub ($warning) { push @warnings, $warning };
    my ($events, %callbacks) = recording;
    delete $callbacks{on_error};
    my $stream = $STREAM->connect(loop => $loop, at($refusing), %callbacks);
    wait_for $loop, sub { $stream->is_closed };
    is_deeply $events, ['close'], 'only on_close runs';
    like "@warnings", qr/has no on_error: .*127\.0\.0\.1/, 'the warning names the target';
    error_is $stream->last_error, 'connect/connect';
};

subtest 'an exception from on_error leaves the driver, after on_close' => sub {
    my ($events, %callbacks) = recording;
    my $stream =
        $STREAM->connect(loop => $loop, at($refusing), %callbacks, on_error => sub (@) { die "oops\n" });
    is exception(sub {
        wait_for $loop, sub { $stream->is_closed }
        }),
        "oops\n", 'the exception is unchanged';
    is_deeply $events, ['close'], 'the Stream closed';
};

subtest 'on_error may connect again' => sub {
    my ($events, %callbacks) = recording;
    my $retry;
    $STREAM->connect(
        loop => $loop,
        at($refusing), %callbacks,
        on_error => sub (@) { $retry = $STREAM->connect(loop => $loop, at($server), %callbacks) },
    );
    wait_for $loop, sub { @$events == 2 };
    is_deeply $events, [qw(close ready)], 'the second Stream connects';
    $retry->close;
};

subtest 'a Stream that connects with no input callback fails' => sub {
    my ($events, %callbacks) = recording;
    delete $callbacks{on_data};
    my $stream = $STREAM->connect(loop => $loop, at($server), %callbacks);
    wait_for $loop, sub { $stream->is_closed };
    is_deeply $events, [qw(error close)], 'on_ready does not run';
    error_is $stream->last_error, 'connect/attach', message => qr/on_data/;
};

subtest 'dropping the Loop abandons a connect without callbacks' => sub {
    my ($events, %callbacks) = recording;
    my $descriptors = fd_count;
    my $brief       = Linux::Event::Loop->new;
    my $stream      = $STREAM->connect(loop => $brief, at($silent), %callbacks);
    settle $brief;
    undef $brief;
    ok $stream->is_closed, 'the Stream is closed';
    is_deeply $events, [], 'no callback ran';
    is fd_count, $descriptors, 'no descriptor is left';
};

done_testing;

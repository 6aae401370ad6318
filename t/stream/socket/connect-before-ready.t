use v5.36;

use Test::More;

use lib 't/lib';
use Local::Sockets qw(
    accept_from error_is fill_backlog is_readable listening_socket now port_of read_bytes read_to_eof
    recording settle socket_path unix_listening_socket
);
use Local::Test qw(fd_count refused wait_for);

use Linux::Event::IO::Sock::Stream;
use Linux::Event::Loop;
use Linux::Event::Timer;

my $STREAM = 'Linux::Event::IO::Sock::Stream';
my $loop   = Linux::Event::Loop->new;

# The Loop makes its timer descriptor on first use; that must not look like a leak.
Linux::Event::Timer->new(loop => $loop, after => 0, on_timer => sub (@) { $loop->stop });
$loop->run;

package Lines {
    use parent -norequire, 'Linux::Event::IO::Sock::Stream';
    use Linux::Event::Framer 'Line';
    sub on_message ($self, $line) { }
}

package Small {
    use parent -norequire, 'Linux::Event::IO::Sock::Stream';
    sub stream_tuning ($class) { return (high_watermark => 10, low_watermark => 4, max_pending_bytes => 20) }
}

# Runs the test for each kind of target, both before and after attachment. The test gets a
# server, the options for connect, and a sub that attaches the Stream if that is still to do.
sub before_ready ($promise, $test) {
    for my $kind (qw(TCP Unix)) {
        for my $state (qw(unattached connecting)) {
            my $path    = socket_path;
            my $server  = $kind eq 'TCP' ? listening_socket : unix_listening_socket($path);
            my @options = $kind eq 'TCP' ? (host => '127.0.0.1', port => port_of($server)) : (unix => $path);
            push @options, loop => $loop if $state eq 'connecting';
            my $attach = sub ($stream) { $loop->add($stream) if $state eq 'unattached' };
            subtest "$promise ($kind, $state)", $test, $server, \@options, $attach;
        }
    }
}

before_ready 'early output goes first, in order' => sub ($server, $options, $attach) {
    my $stream = Lines->connect(@$options, on_ready => sub ($self) { $self->end('three') });
    is $stream->write('one '), 1, 'write accepts';
    is $stream->send('two'),   1, 'send accepts';
    is $stream->pending_bytes, 8, 'both count as pending';
    $attach->($stream);
    is read_to_eof($loop, accept_from($loop, $server)), "one two\nthree", 'ahead of what on_ready writes';
    $stream->close;
};

before_ready 'one on_drain follows on_ready' => sub ($server, $options, $attach) {
    my ($events, %callbacks) = recording;
    my $stream = Small->connect(@$options, %callbacks);
    is $stream->write('x' x 10), 1, 'at the high watermark write returns 1';
    ok !$stream->is_write_blocked, 'and is not blocked';
    is $stream->write('y'), 0, 'above it write returns 0';
    is $stream->write('z'), 0, 'and again';
    ok $stream->is_write_blocked, 'blocked';
    $attach->($stream);
    my $far = accept_from $loop, $server;
    is read_bytes($loop, $far, 12), 'x' x 10 . 'yz', 'every byte arrives';
    settle $loop;
    is_deeply $events, [qw(ready drain)], 'the order of callbacks';
    ok !$stream->is_write_blocked, 'no longer blocked';
    $stream->close;
};

before_ready 'the hard limit fails the Stream inside write' => sub ($server, $options, $attach) {
    my ($events, %callbacks) = recording;
    my $stream = Small->connect(@$options, %callbacks);
    $stream->write('x' x 20);
    is_deeply $events, [], 'exactly the limit is allowed';
    is $stream->write('y'), 0, 'one byte more returns 0';
    is_deeply $events, [qw(error close)], 'on_error and on_close have run';
    error_is $stream->last_error, 'output_limit/write', pending_bytes => 21, limit => 20;
    settle $loop;
    is_deeply $events, [qw(error close)], 'nothing follows';
};

before_ready 'end is remembered' => sub ($server, $options, $attach) {
    my ($events, %callbacks) = recording;
    my $stream = $STREAM->connect(@$options, %callbacks)->end('request');
    refused sub { $stream->write('more') }, 'writable side has ended';
    $attach->($stream);
    my $far = accept_from $loop, $server;
    is read_to_eof($loop, $far), 'request', 'the server gets the bytes, then EOF';
    syswrite $far, 'reply';
    close $far;
    wait_for $loop, sub { $stream->is_closed };
    is_deeply $events, ['ready', 'data reply', 'eof', 'close'], 'input still flows';
};

before_ready 'end with nothing queued is remembered' => sub ($server, $options, $attach) {
    my ($events, %callbacks) = recording;
    my $stream = $STREAM->connect(@$options, %callbacks)->end;
    $attach->($stream);
    is read_to_eof($loop, accept_from($loop, $server)), '', 'the server gets EOF';
    $stream->close;
};

before_ready 'pause_read is remembered' => sub ($server, $options, $attach) {
    my ($events, %callbacks) = recording;
    my $stream = $STREAM->connect(@$options, %callbacks)->pause_read;
    $attach->($stream);
    my $far = accept_from $loop, $server;
    syswrite $far, 'held';
    wait_for $loop, sub { @$events && is_readable($stream->fh) };
    settle $loop;
    is_deeply $events, ['ready'], 'no input while paused';
    $stream->resume_read;
    wait_for $loop, sub { @$events > 1 };
    is $events->[1], 'data held', 'it comes after resume_read';
    $stream->close;
};

before_ready 'close abandons everything' => sub ($server, $options, $attach) {
    my ($events, %callbacks) = recording;
    my $descriptors = fd_count;
    my $stream      = $STREAM->connect(@$options, timeout => 0.001, %callbacks);
    $stream->write('never sent');
    $stream->close;
    is_deeply $events,                                  ['close'],     'on_close runs inside the call';
    is_deeply [$stream->state, $stream->pending_bytes], ['closed', 0], 'closed, with an empty queue';
    settle $loop;
    is_deeply $events, ['close'], 'nothing fires afterwards';
    is fd_count, $descriptors, 'no descriptor is left';
    refused sub { $loop->add($stream) }, 'not unattached';
};

subtest 'the connect timeout starts at attachment and ends at establishment' => sub {
    my $path   = socket_path;
    my $server = unix_listening_socket $path;
    my ($events, %callbacks) = recording;
    my $stream = $STREAM->connect(unix => $path, timeout => 0.3, %callbacks);
    $loop->run_for(0.35);
    $loop->add($stream);
    $loop->run_for(0.35);
    is_deeply $events, ['ready'], 'it ran out neither before nor after';
    $stream->close;
};

for my $case (
    [idle  => idle_timeout => 0.05],
    [read  => read_timeout => 0.05],
    [login => deadline     => { after => 0.05, operation => 'login' }],
    )
{
    my ($operation, @option) = @$case;
    subtest "the clock of $option[0] starts when the Stream is ready" => sub {
        my $path   = socket_path;
        my $server = unix_listening_socket $path;
        my $filler = fill_backlog $server;
        my ($events, %callbacks) = recording;
        my $stream = $STREAM->connect(loop => $loop, unix => $path, timeout => 0, @option, %callbacks);
        $loop->run_for(0.1);
        is_deeply $events, [], 'it does not expire while connecting';

        my $room_at = now;
        accept_from $loop, $server;
        wait_for $loop, sub { $stream->is_closed };
        is_deeply $events, [qw(ready error close)], 'it expires afterwards';
        cmp_ok now() - $room_at, '>=', 0.05, 'with its whole duration';
        error_is $stream->last_error, "timeout/$operation";
    };
}

done_testing;

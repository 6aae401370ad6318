use v5.36;

use Test::More;

use lib 't/lib';
use Linux::Event::Test::Clock;
use Local::Await qw(kind_of outcome pull_pipe pull_stream pull_tcp);
use Local::Loop  qw(child_prints timer warnings_of);
use Local::Test  qw(loop_sleeps read_available refused reset_connection unix_pair wait_for);

# Pull objects in the callback form, which needs core Perl alone.

my $loop = Linux::Event::Loop->new;

sub outcomes ($object, @calls) {
    return [map { outcome($loop, $object, ref ? @$_ : $_) } @calls];
}

my @DIALOGUE = ('read_line', [read_exactly => 5], [read_exactly => 0], [read_until => '--'], 'read_line');
my $WIRE     = "one\r\ntw\no!a-b--\n";
my @ITEMS    = ('one', "tw\no!", '', 'a-b', '');

subtest 'each read takes its item, and EOF is undef' => sub {
    my ($stream, $far) = pull_stream($loop);
    syswrite $far, "${WIRE}rest";
    close $far;
    is_deeply outcomes($stream, @DIALOGUE, 'recv'), [@ITEMS, 'rest'], 'items';
    is_deeply outcomes($stream, qw(recv read_line), [read_until => 'x'], [read_exactly => 1]), [(undef) x 4],
        'EOF';
    $stream->close;
};

subtest 'input may be split anywhere' => sub {
    my ($stream, $far) = pull_stream($loop);
    my @bytes   = split //, $WIRE;
    my $trickle = timer($loop, sub ($) { syswrite $far, shift @bytes if @bytes }, every => 0.001);
    is_deeply outcomes($stream, @DIALOGUE), \@ITEMS, 'items';
    $trickle->cancel;
    $stream->close;
};

subtest 'recv gives the frames of a framed class, also after a transition' => sub {
    @Local::Netstring::ISA = 'Linux::Event::IO::Sock::Stream';

    package Local::Netstring { Linux::Event::Framer->import('Netstring') }
    my ($stream, $far) = pull_stream($loop, framer => 'Line');
    syswrite $far, "a\n\n2:hi,";
    is_deeply outcomes($stream, qw(recv recv)), ['a', ''], 'lines';
    $stream->transition_to('Local::Netstring');
    is outcome($loop, $stream, 'recv'), 'hi', 'a netstring';
    $stream->close;
    BEGIN { require Linux::Event::Framer }
};

subtest 'EOF inside an item fails the read and keeps the bytes' => sub {
    for my $read ('read_line', [read_until => '!'], [read_exactly => 9]) {
        my ($stream, $far) = pull_stream($loop);
        syswrite $far, 'half';
        close $far;
        is_deeply outcomes($stream, $read), ['failed: framing/truncated'], 'the Error';
        is $stream->take_input,             'half', 'take_input';
        is outcome($loop, $stream, 'recv'), undef,  'then EOF';
        $stream->close;
    }
};

subtest 'a Pipe gives a last line that has no newline' => sub {
    for my $case (['read_line'], [recv => framer => 'Line']) {
        my ($read, @options) = @$case;
        my ($pipe, $writer)  = pull_pipe($loop, @options);
        syswrite $writer, "one\ntwo";
        close $writer;
        is_deeply outcomes($pipe, ($read) x 4), ['one', 'two', undef, undef], $read;
        ok $pipe->is_closed, 'and closes';
    }
};

subtest 'an item above max_buffer is a framing error' => sub {
    for my $read ('read_line', [read_exactly => 101]) {
        my ($stream, $far) = pull_stream($loop, tuning => { max_buffer => 100 });
        syswrite $far, 'x' x 200;
        my @warnings = warnings_of sub {
            is_deeply outcomes($stream, $read, $read), [('failed: framing/frame') x 2],
                'this read and the next';
            $loop->run_once(0);
        };
        is_deeply [$stream->state, @warnings], ['closed'], 'closed, with no warning';
    }
};

subtest 'a cancel or a timeout loses no input, and leaves the object open' => sub {
    my ($stream, $far) = pull_stream($loop);
    syswrite $far, 'ab';
    is outcome($loop, $stream, read_line => timeout => 0.01), 'failed: timeout/read_line', 'timeout';
    syswrite $far, "c\nd\n";
    is outcome($loop, $stream, read_exactly => 1), 'a', 'a byte';
    $stream->read_line(sub (@) { fail 'called' })->cancel;
    is_deeply outcomes($stream, ('read_line') x 2), [qw(bc d)], 'the rest';
    $stream->close;
};

subtest 'closing fails what is pending, and later operations' => sub {
    my ($stream, $far, @seen) = pull_stream($loop);
    $stream->write('x' x (4 << 20));
    for my $method (qw(recv drained closed)) {
        $stream->$method(sub ($error, @) { push @seen, kind_of($error) // $method });
    }
    is_deeply [map { $_->{subject} } grep { $_->{type} eq 'operation' } $loop->why_alive->@*],
        [($stream) x 3],
        'why_alive shows them';
    $stream->close;
    is_deeply \@seen, [], 'not inside close';
    wait_for($loop, sub { @seen == 3 });
    is_deeply \@seen, [qw(closed/recv closed/drained closed)], 'pending';
    is_deeply outcomes($stream, qw(recv ready closed)),
        ['failed: closed/recv', 'failed: closed/ready', undef], 'later';
};

subtest 'what came before a reset is read before the Error' => sub {
    my ($stream, $far) = pull_tcp($loop);
    syswrite $far, "one\ntwo\nthr";
    is outcome($loop, $stream, 'read_line'), 'one', 'a line';
    reset_connection($far);
    $loop->run_for(0.02);
    my @warnings = warnings_of sub {
        like join(',', outcomes($stream, ('read_line') x 2)->@*), qr{\Atwo,failed: io/\w+\z}, 'the rest';
        $loop->run_for(0.01);
    };
    is_deeply \@warnings, [], 'an Error that a read got is no warning';
};

subtest 'an Error that no operation gets is a warning' => sub {
    my ($stream, $far) = pull_tcp($loop);
    reset_connection($far);
    my @warnings = warnings_of sub {
        wait_for($loop, sub { $stream->is_closed });
        $loop->run_once(0);
    };
    like "@warnings", qr/failed, and has no on_error/, 'the warning';
};

subtest 'closed does not wait for unread input, which stays readable' => sub {
    my ($stream, $far) = pull_tcp($loop);
    syswrite $far, "one\ntwo\n";
    is outcome($loop, $stream, 'read_line'), 'one', 'a line';
    reset_connection($far);
    like outcome($loop, $stream, 'closed'), qr{\Afailed: io/}, 'closed fails with the Error';
    my $read = $stream->read_line(sub (@) { fail 'called' });
    refused sub {
        $stream->recv(sub (@) { });
    }, 'already pending';
    $read->cancel;
    like join(',', outcomes($stream, ('read_line') x 2)->@*), qr{\Atwo,failed: io/}, 'the rest';
};

subtest 'on_eof runs after the last item has been read' => sub {
    my $eofs = 0;
    my ($stream, $far) = pull_stream($loop, on_eof => sub ($) { $eofs++ });
    syswrite $far, "one\n";
    close $far;
    loop_sleeps($loop);
    is_deeply [0 + $eofs, outcomes($stream, ('read_line') x 2)->@*], [0, 'one', undef], 'not before';
    is $eofs, 1, 'once';
    $stream->close;
};

subtest 'it stops reading when nobody asks' => sub {
    my ($stream, $far) = pull_stream($loop, tuning => { max_buffer => 1000 });
    syswrite $far, 'x' x 5000;
    loop_sleeps($loop);
    is length $stream->take_input, 1000, 'a socket reads ahead at most max_buffer';
    $stream->close;

    my ($pipe, $writer) = pull_pipe($loop);
    syswrite $writer, 'x';
    $loop->run_for(0.01);
    is $pipe->take_input, '', 'a Pipe does not read ahead';
    $pipe->close;
};

subtest 'pause_read holds a read back' => sub {
    my ($stream, $far) = pull_stream($loop);
    syswrite $far, "one\ntwo\n";
    outcome($loop, $stream, 'read_line');
    $stream->pause_read;
    is outcome($loop, $stream, read_line => timeout => 0.01), 'failed: timeout/read_line', 'paused';
    $stream->read_line(sub ($, $line) { $stream->data($line) });
    is $stream->resume_read->data, undef, 'not inside resume_read';
    wait_for($loop, sub { $stream->data });
    is $stream->close->data, 'two', 'resumed';
};

subtest 'drained waits for the queue, and fails if the peer has gone' => sub {
    my ($stream, $far, $is_drained) = pull_stream($loop);
    is outcome($loop, $stream, 'drained'), undef, 'at once if not blocked';
    ok !$stream->write('x' x (4 << 20)), 'blocked';
    $stream->drained(sub ($error) {
        $is_drained = !$error;
    });
    $loop->run_for(0.01);
    ok !$is_drained, 'pending';
    wait_for($loop, sub { read_available($far); $is_drained });
    ok !$stream->is_write_blocked, 'drained';
    syswrite $far, 'never read';
    $stream->write('x' x (4 << 20));
    close $far;
    like outcome($loop, $stream, 'drained'), qr{\Afailed: io/}, 'the Error, though input is unread';
    $stream->close;
};

subtest 'ready gives the object, or the Error of the connect' => sub {
    my $server  = IO::Socket::INET->new(LocalAddr => '127.0.0.1', Listen => 1) or die $@;
    my @target  = (loop => $loop, host => '127.0.0.1', port => $server->sockport);
    my $connect = sub (@options) { Linux::Event::IO::Sock::Stream->connect(@target, @options) };
    my $stream  = $connect->(on_data => sub (@) { });
    is outcome($loop, $stream, 'ready'), $stream, 'also without pull';
    $stream->close;
    close $server;
    is outcome($loop, $connect->(pull => 1), $_), 'failed: connect/connect', $_ for qw(ready read_line);
};

subtest 'read_timeout counts only while a read is pending' => sub {
    my $clock = Linux::Event::Test::Clock->new;
    my ($stream, $far) = pull_stream($loop, read_timeout => 5);
    $clock->advance(10);
    $loop->run_once(0);
    $stream->recv(sub ($error) {
        $stream->data(kind_of($error));
    });
    for my $state (qw(active closed)) {
        $clock->advance(3);
        $loop->run_once(0) for 1 .. 2;
        is $stream->state, $state, $state;
    }
    is $stream->data, 'timeout/read', 'the read has the Error';
};

subtest 'a dropped Stream with unread input closes after its peer' => sub {
    my ($clock,  $closed) = (Linux::Event::Test::Clock->new, 0);
    my ($stream, $far)    = pull_stream($loop, on_close => sub ($) { $closed++ });
    syswrite $far, 'unread';
    close $far;
    my $pass_time = sub () {
        for (1 .. 4) { $loop->run_once(0); $clock->advance(2) }
    };
    $pass_time->();
    is $closed, 0, 'not while the program can read it';
    undef $stream;
    $pass_time->();
    is $closed, 1, 'closed';
};

subtest 'a pending read stays with the parent of a fork' => sub {
    my ($stream, $far) = pull_stream($loop);
    $stream->read_line(sub ($, $line) { $stream->data($line) });
    syswrite $far, "one\n";
    child_prints sub { $loop->after_fork; $loop->run_until_idle; print $stream->data // 'none' }, 'none',
        'the child';
    wait_for($loop, sub { $stream->data });
    is $stream->close->data, 'one', 'the parent';
};

subtest 'misuse is refused' => sub {
    my ($stream, $far, $callback) = (pull_stream($loop), sub (@) { });
    refused sub { $stream->read_exactly($_, $callback) },
        'read_exactly(): count must be a non-negative integer'
        for -1, 1.5, 'x', undef;
    refused sub { $stream->read_until($_, $callback) }, 'delimiter must be a non-empty byte string'
        for '', undef, [], "\x{100}";
    $stream->recv($callback);
    refused sub { $stream->read_line($callback) },
        qr/\Aread_line\(\): a read is already pending at \Q${\__FILE__}/;
    $stream->close;

    my $new = sub (@options) { Linux::Event::IO::Sock::Stream->new(fh => (unix_pair())[0], @options) };
    refused sub { $new->(pull => 1, on_data => $callback) }, 'pull and task cannot be combined with on_data';
    refused sub { $new->(pull => 1)->recv($callback) },      'must be attached to a Loop';
    my @objects = map { $new->(loop => $loop, @$_) } [on_data => $callback], [pull => 1, framer => 'Line'];
    refused sub { $objects[0]->recv($callback) },      'requires an object made with pull => 1';
    refused sub { $objects[1]->read_line($callback) }, 'with a framer, use recv';
    $_->close for @objects;
};

$loop->run_once(0);
is_deeply $loop->why_alive, [], 'nothing is left';

done_testing;

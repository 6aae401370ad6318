use v5.36;

use lib 't/lib';
use Local::Await qw(kind_of pull_stream require_async);
BEGIN { require_async() }

use Future::AsyncAwait;
use Scalar::Util                        qw(weaken);
use Test::Future::AsyncAwait::Awaitable qw(test_awaitable);
use Test::More;

use Local::Loop qw(child_prints guard timer warnings_of);
use Local::Test qw(exception in_child read_available refused run_perl wait_for);

local $SIG{__WARN__} = sub ($warning) { fail "warned: $warning" };

my $loop = Linux::Event::Loop->new;

async sub lines_of ($stream) {
    my @lines;
    while (defined(my $line = await $stream->read_line)) { push @lines, $line }
    return @lines;
}

async sub first_line ($stream, @options) { await $stream->read_line(@options) }

{
    my $sleep = $loop->sleep(1000);
    test_awaitable 'an operation',
        class  => ref $sleep,
        new    => sub { $sleep->new },
        cancel => sub ($f) { $f->cancel };
    $sleep->cancel;
}

subtest 'a dialogue reads from top to bottom' => sub {
    my ($stream, $far) = pull_stream($loop);
    my $dialogue = async sub () {
        my $size = await $stream->read_line(timeout => 1000);
        my @got  = (await $stream->read_exactly($size), await $stream->read_until("\0"));
        await $loop->sleep(0);
        return (@got, await $stream->recv, await $stream->recv);
    };
    my ($future, @pieces) = ($dialogue->(), "3\na", "bcd", "e\0", 'f');
    my $writer =
        timer($loop, sub ($) { @pieces ? syswrite $far, shift @pieces : shutdown $far, 1 }, every => 0.002);
    is_deeply [$future->get], ['abc', 'de', 'f', undef], 'get gives what the sub returns';
    $writer->cancel;
    $stream->close;
};

subtest 'an operation works wherever a Future does' => sub {
    my @pairs = map { [pull_stream($loop)] } 1 .. 3;
    syswrite $pairs[$_][1], "$_\nmore\n" for keys @pairs;
    is_deeply [Future->needs_all(map { $_->[0]->read_line } @pairs)->get], [0, 1, 2], 'needs_all';
    my $stream = $pairs[0][0];
    ok $stream->read_exactly(1)->is_done, 'buffered input gives a ready one';
    ok $stream->$_->is_done,              "so does $_" for qw(ready drained);
    is $loop->sleep(0)->then(sub (@) { $stream->read_line })->get, 'ore', 'then';

    my @seen;
    $stream->recv(timeout => 0)->on_done(sub (@) { push @seen, 'done' })->on_fail(sub ($error) {
        push @seen, kind_of($error);
    })->await;
    is_deeply \@seen, ['timeout/recv'], 'on_fail';
    $_->[0]->close for @pairs;
};

subtest 'racing a read against sleep loses nothing' => sub {
    my ($stream, $far) = pull_stream($loop);
    for my $read (sub () { $stream->read_line }, sub () { first_line($stream) }) {
        syswrite $far, 'a';
        my $loser = $read->();
        Future->wait_any($loser, $loop->sleep(0.005))->get;
        ok $loser->is_cancelled, 'cancelled';
        syswrite $far, "b\n";
        is(Future->wait_any($read->(), $loop->sleep(1000))->get, 'ab', 'the next read has it all');
    }
    is $stream->close->loop->alive, 0, 'the losers are gone';
};

subtest 'cancelling an async sub frees what it holds, at any suspension' => sub {
    for my $lines (0 .. 2) {
        my ($stream, $far, $freed, $count) = (pull_stream($loop), 0, 0);
        my $future = async sub () {
            my $guard = guard(sub { $freed++ });
            $count++ while await $stream->read_line;
            }
            ->();
        for my $line (1 .. $lines) {
            syswrite $far, "x\n";
            wait_for($loop, sub { $count == $line });
        }
        $future->cancel;
        syswrite $far, "kept\n";
        is_deeply [$freed, $stream->read_line->get], [1, 'kept'], "after $lines lines";
        $stream->close;
    }
};

subtest 'an async sub goes on though its Future is dropped' => sub {
    my ($stream, $far, @seen) = pull_stream($loop);
    async sub () { push @seen, await $stream->read_line; await $loop->sleep(0); push @seen, 'end' }
        ->();
    syswrite $far, "line\n";
    wait_for($loop, sub { @seen == 2 });
    is_deeply \@seen, [qw(line end)], 'to its end';
    $stream->close;
};

subtest 'a failure is an exception at the await' => sub {
    my ($stream, $far) = pull_stream($loop);
    my $timed = async sub () { await $stream->read_line(timeout => 0.001) };
    is kind_of(exception(sub { $timed->()->get })), 'timeout/read_line', 'a timeout';
    my $pending = lines_of($stream);
    refused sub { first_line($stream)->get }, 'read_line(): a read is already pending';
    refused sub {
        (async sub { await $stream->read_exactly($_) })->()->get;
    }, 'count must be a non-negative integer' for -1, '1 ', '1e3', 0.5;
    $stream->close;
    is kind_of(scalar $pending->failure), 'closed/read_line', 'a close';
};

subtest 'get works inside callbacks, the object\'s own too' => sub {
    my ($stream, $far, @seen) = pull_stream($loop);
    syswrite $far, "one\n";
    $stream->read_line(
        sub ($, $line) {
            timer($loop, sub ($) { syswrite $far, "two\n" });
            push @seen, $line, $stream->read_line->get,
                first_line($stream, timeout => 0)->else_done('none')->get;
        }
    );
    wait_for($loop, sub { @seen });
    is_deeply \@seen, [qw(one two none)], 'lines';
    $stream->close;
    refused sub {
        $loop->sleep(0)->then(sub (@) { Future->new })->get;
    }, 'its Loop has nothing to wait for';
};

subtest 'replies between buffered frames leave together' => sub {
    socketpair my $near, my $far, Socket::AF_UNIX, Socket::SOCK_STREAM, 0 or die $!;
    my $stream = Linux::Event::IO::Sock::Stream->new(loop => $loop, fh => $near, pull => 1, framer => 'Line');
    my @arrived;
    my $echo = async sub () {
        for my $count (1 .. 3) {
            $stream->send(await $stream->recv);
            push @arrived, read_available($far);
        }
    };
    my $future = $echo->();
    syswrite $far, "a\nb\nc\n";
    $future->get;
    is_deeply [@arrived, read_available($far)], ['', '', '', "a\nb\nc\n"], 'after the last of them';
    $stream->close;
};

subtest 'a sub that never has to wait still lets Timers run' => sub {
    my ($stream, $far) = pull_stream($loop);
    syswrite $far, "\n" x 20_000;
    my %spin = (
        reads => async sub ($stop) {
            my $count = 0;
            until ($$stop) { await $stream->read_line; $count++ }
            $count;
        },
        drained => async sub ($stop) {
            my $count = 0;
            until ($$stop) { await $stream->drained; $count++ }
            $count;
        },
    );
    $stream->read_line->get;
    for my $name (sort keys %spin) {
        my $stop;
        timer($loop, sub ($) { $stop = 1 });
        cmp_ok $spin{$name}->(\$stop)->get, '<', 5000, $name;
    }
    $stream->close;
};

subtest 'a sub whose Future is of another class can await a read, and be cancelled' => sub {
    my ($stream, $far, $gate) = (pull_stream($loop), Future->new);
    my @lines;
    my $future = async sub () { await $gate; push @lines, await $stream->read_line while 1 }
        ->();
    $gate->done;
    for my $count (1 .. 2) {
        syswrite $far, "$count\n";
        wait_for($loop, sub { @lines == $count });
    }
    $future->cancel;
    syswrite $far, "3\n";
    is_deeply [ref $future, @lines, $stream->read_line->get], ['Future', 1, 2, 3], 'lines';
    $stream->close;
};

subtest 'a failure that nobody looks at is a warning, once' => sub {
    my $fail  = sub () { $loop->sleep(1, timeout => 0) };
    my $async = async sub () { await $fail->() };
    my $late  = sub () { my $future = $fail->(); $loop->run_until_idle; $future };
    my %lost  = (
        dropped   => $fail,
        kept      => $late,
        'on_done' => sub {
            $fail->()->on_done(sub { });
        },
        'a dropped sub'       => sub { $async->() },
        'a retained sequence' => sub {
            $fail->()->then(sub { })->retain;
        },
        'a convergent' => sub { Future->needs_all($late->()) },
    );
    my %seen = (
        on_fail => sub {
            $fail->()->on_fail(sub { });
        },
        get => sub {
            exception(sub { $async->()->get });
        },
        else           => sub { $fail->()->else_done->get },
        'a convergent' => sub { Future->needs_all($late->(), $late->())->failure },
        cancelled      => sub { Future->needs_all($fail->(), $fail->())->cancel },
    );
    my $warnings = sub ($code) {
        join '', warnings_of(sub { $code->(); $loop->run_until_idle });
    };
    is $warnings->($lost{$_}),
        "Linux::Event: nobody looked at this failure: sleep: the operation timed out\n", $_
        for sort keys %lost;
    is $warnings->($seen{$_}), '', "silent: $_" for sort keys %seen;
};

subtest 'the end of the Loop cancels, and resumes nothing' => sub {
    my $own = Linux::Event::Loop->new;
    my ($stream, $far) = pull_stream($own);
    weaken(my $weak = $own);
    my $inner = async sub () { await $weak->sleep(1000) };
    my $outer = async sub () {
        await $weak->sleep(0);
        eval { await $inner->(); 1 } or fail 'resumed';
    };
    my @futures =
        ($own->sleep(1000), lines_of($stream), $outer->(), Future->needs_all($inner->(), $inner->()));
    $own->run_for(0.01);
    undef $own;
    is_deeply [$weak, map { !!$_->is_cancelled } @futures], [undef, (1) x 4], 'all are cancelled';
};

subtest 'in the child of a fork, get does not wait for the parent\'s operation' => sub {
    my $sleep = $loop->sleep(1000);
    child_prints sub { $loop->after_fork; print $sleep->await->state }, 'cancelled', 'the child';
    ok !$sleep->is_ready, 'the parent';
    $sleep->cancel;
};

my $program = <<'END';
    use v5.36; use Future::AsyncAwait; use Linux::Event::IO::Pipe; use Scalar::Util 'tainted';
    pipe my $reader, my $writer; syswrite $writer, "a\nb\nc\nd\ne\n";
    my $loop = Linux::Event::Loop->new;
    my $pipe = Linux::Event::IO::Pipe->new(loop => $loop, read_fh => $reader, pull => 1);
    async sub two () { (await $pipe->read_line, await $pipe->read_line) }
    my @lines = (${^TAINT} ? two()->get : await $pipe->read_line, await $pipe->read_line, $pipe->read_line->get);
    print "$_", tainted($_) ? '!' : '' for @lines;
    our $left = (async sub { await $pipe->read_exactly(100) })->();
END
is_deeply [run_perl('-e', $program)], [0, 'abc'], 'await works at the top level, and exit is silent';
is_deeply [run_perl('-T', '-e', $program)], [0, 'a!b!c!d!'], 'under -T every item is tainted';

done_testing;

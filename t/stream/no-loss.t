#!perl
use v5.36;

# With no option set, neither input nor an error is lost.

use lib 't/lib';
use Test::More;

use List::Util qw(max min);

use Linux::Event::Test::Clock;
use Local::Loop     qw(warnings_of);
use Local::Sockets  qw(bound_socket error_is fill_backlog listening_socket port_of);
use Local::Subjects qw(LINES each_subject subject);
use Local::Test     qw(refused wait_for);

my $STREAM = 'Linux::Event::IO::Sock::Stream';

each_subject 'a failure with no on_error is a warning' => sub ($subject) {
    my ($near, $far) =
        $subject->start(LINES, tuning => { max_buffer => 4 }, methods => { on_error => undef });
    my @warnings = warnings_of(sub { $far->send('far too long'); $far->await_event('close') });
    like "@warnings", qr/failed, and has no on_error: .*max_buffer/, 'with the Error';
    like "@warnings", qr/127\.0\.0\.1/,                              'and the peer' if $subject->has('reset');

    ($near, $far) = $subject->start(idle_timeout => 0.01, methods => { on_error => undef });
    is_deeply [warnings_of(sub { $far->await_event('close') })], [], 'but for a timeout that the program set';
};

each_subject 'input that came before a reset is delivered, and then the Error' => ['reset'] => sub ($subject)
{
    for my $is_written (0, 1) {
        my ($near, $far) = $subject->start(LINES);
        $near->pause_read;
        $far->send("one\ntwo\n");
        $far->reset;
        $far->turn_until(sub { !$near->write('x') }) if $is_written;
        $far->settle;
        is $near->events, '', 'nothing happens during the pause';
        $near->resume_read;
        $far->await_event('close');
        like $near->events, qr/\Amessage\(one\) message\(two\) error\(\S+\) close\z/, 'both come after it';
    }
};

each_subject 'a program that pauses until on_drain still reaches the Error' => ['reset'] => sub ($subject) {
    my %drains = (
        resumes        => sub ($self) { $self->resume_read },
        'writes again' => sub ($self) { $self->resume_read; $self->write('x') or $self->pause_read },
    );
    for my $drain (sort keys %drains) {
        my ($near, $far) = $subject->start(
            LINES,
            tuning     => { read_size => 4, read_budget_bytes => 4 },
            on_drain   => $drains{$drain},
            on_message =>
                sub ($self, $job) { $self->note($job); $self->write('x' x 2**24) or $self->pause_read },
        );
        $far->send("one\ntwo\nsix\n");
        $far->turn_until(sub { $near->is_read_paused });
        $far->reset;
        $far->await_event('close');
        like $near->events, qr/\Aone two six error/, "when on_drain $drain";
    }
};

each_subject 'a failed write waits for the frames of the same read' => ['reset'] => sub ($subject) {
    my ($near, $far) = $subject->start(
        LINES,
        tuning     => { write_coalescing => 'off' },
        on_message => sub ($self, $job) { $self->note($job); $self->send('done') }
    );
    $far->send(join '', map { "$_\n" } 1 .. 10);
    $far->reset;
    $far->await_event('close');
    like $near->events, qr/\A1 2 3 4 5 6 7 8 9 10 error/, 'all ten jobs run';
};

each_subject 'detach puts undelivered input back into the handle' => ['plain'] => sub ($subject) {
    my $handles;
    my ($near, $far) = $subject->start(LINES, on_message => sub ($self, $) { $handles = $self->detach });
    $far->send("first\nsecond\nthird\n");
    $far->turn_until(sub { $handles });
    my $handle = ref $handles eq 'HASH' ? $handles->{read_fh} : $handles;
    is scalar readline $handle, "second\n", 'readline gets it';
    my $next = $subject->class(LINES)
        ->new(loop => $far->loop, ($subject->has('socket') ? 'fh' : 'read_fh') => $handle);
    $far->turn_until(sub { $next->events });
    is $next->events, 'message(third)', 'and a new object the rest';
};

each_subject 'take_input removes undelivered input' => ['half_close', 'tail'] => sub ($subject) {
    my @taken;
    my ($near, $far) = $subject->start(
        LINES,
        on_message => sub ($self, $) { push @taken, $self->take_input, $self->take_input },
        on_eof     => sub ($self) { push @taken, $self->take_input }
    );
    $far->send("a\nb\nc");
    $far->turn_until(sub { @taken });
    $far->send('cut off');
    $far->finish;
    $far->turn_until(sub { @taken > 2 });
    is_deeply \@taken, ["b\nc", '', 'cut off'], 'in a message callback, and at EOF';
};

each_subject 'a last line without its newline' => ['half_close'] => sub ($subject) {
    for my $last_line (undef, 0, 1) {
        my ($near, $far) = $subject->start(framer => [Line => last_line => $last_line]);
        $far->send("a\r\nb");
        $far->finish;
        $far->turn_until(sub { $near->count('eof') || $near->count('close') });
        is $near->count('message'), ($last_line // !$subject->has('socket')) ? 2 : 1,
            'last_line is ' . ($last_line // 'not given');
    }
};

each_subject 'a timeout is not declared while the reply is waiting' => sub ($subject) {
    my $clock = Linux::Event::Test::Clock->new;
    my ($near, $far) = $subject->start(read_timeout => 5, idle_timeout => 5);
    $far->loop->set_event_capacity(1);
    my @others = map { [$subject->start(read_timeout => 5, beside => $far)] } 1 .. 3;
    $_->send('reply') for $far, map { $_->[1] } @others;
    $clock->advance(6);
    $far->settle for 1 .. 2;
    is $_->events, 'data(reply)', 'it is delivered' for $near, map { $_->[0] } @others;
};

each_subject 'a constructor takes framer and tuning' => sub ($subject) {
    my ($far, @seen) = $subject->far;
    my $near = $far->construct(
        $subject->base,
        framer     => [Delimiter => ';'],
        tuning     => { idle_timeout => 9 },
        on_message => sub ($, $message) { push @seen, $message }
    );
    $far->attach($near);
    $far->send('a;b;');
    $far->turn_until(sub { @seen == 2 });
    is "@seen " . $near->idle_timeout, 'a b 9', 'with no subclass';
    refused sub {
        $subject->far->construct($subject->base, on_message => sub (@) { });
    }, "add framer => 'Line'";
    refused sub { $subject->far->construct($subject->base, framer => 'Lines') }, 'the names are';
};

subtest 'sendfile refuses a file whose size is not true' => sub {
    my ($near, $far) = subject('TCP socket')->start;
    for my $path (grep { -r } qw(/proc/cpuinfo /sys/class/net/lo/mtu)) {
        open my $file, '<', $path or die "$path: $!";
        refused sub { $near->sendfile($file) }, 'does not report its true size', $path;
    }
};

subtest 'a deadline at a time covers the connect and the handshake' => sub {
    my $silent = listening_socket();
    my $filler = fill_backlog(my $full = bound_socket());
    for my $target ([port => port_of($full)], [port => port_of($silent), tls => { verify => 0 }]) {
        my $loop   = Linux::Event::Loop->new;
        my $stream = $STREAM->connect(
            loop => $loop,
            host => '127.0.0.1',
            @$target,
            deadline => { at => Linux::Event::Kernel::Timer->now + 0.05, operation => 'request' },
            on_data  => sub (@) { },
        );
        wait_for $loop, sub { $stream->is_closed };
        error_is $stream->last_error, 'timeout/request';
    }
};

subtest 'shutdown_timeout ends a handshake that has no limit' => sub {
    my ($loop, $silent) = (Linux::Event::Loop->new, listening_socket());
    my $stream = $STREAM->connect(
        loop => $loop,
        host => '127.0.0.1',
        port => port_of($silent),
        tls  => { verify => 0, handshake_timeout => 0, shutdown_timeout => 0.05 },
        map {
            $_ => sub (@) { }
        } qw(on_data on_error),
    );
    wait_for $loop, sub { defined $stream->fd };
    is $stream->tcp_nodelay, 1, 'a client has no delay either';
    $stream->end;
    wait_for $loop, sub { $stream->is_closed };
    error_is $stream->last_error, 'tls/shutdown';
};

subtest 'sources of one slow sink each get their share' => sub {
    my $subject = subject('Unix socket');
    my ($sink, $reader) = $subject->start(tuning => { high_watermark => 1000, low_watermark => 500 });
    my @feeders;
    for my $index (0 .. 39) {
        (my $source, $feeders[$index]) =
            $subject->start(beside => $reader, tuning => { read_budget_bytes => 4096 });
        $source->pipe_to($sink, end => 0);
    }
    $reader->turn_until(sub {
        $feeders[$_]->offer(chr($_) x 8192) for keys @feeders;
        length $reader->received > 40 * 4096 * 6;
    });
    my @shares = map { scalar(() = $reader->received =~ /\Q@{[chr]}\E{4096}/g) } keys @feeders;
    cmp_ok min(@shares), '>=', max(@shares) / 2, 'none gets less than half of the best';
};

sub proxy () {
    my ($front, $client)   = subject('TCP socket')->start;
    my ($back,  $back_end) = subject('TCP socket')->start(beside => $client);
    $front->pipe_to($back);
    $back->pipe_to($front);
    return ($front, $client, $back, $back_end);
}

subtest 'both legs of a proxy close when a slow client gives up' => sub {
    my ($front, $client, $back, $back_end) = proxy();
    $client->turn_until(sub {
        1 while $client->offer('x' x 65536) || $back_end->offer('y' x 65536);
        $front->is_write_blocked && $back->is_write_blocked;
    });
    $client->reset;

    # The back end reads only while it can write.
    my $echo = sub { $back_end->collect if $back->is_write_ended || $back_end->offer('y' x 65536) };
    ok $client->turn_until(sub { $front->is_closed && $back->is_closed || ($echo->(), 0)[-1] }),
        'both are closed';
};

subtest "a back end's early answer reaches the client" => sub {
    my ($front, $client, $back, $back_end) = proxy();
    $client->turn_until(sub { 1 while $client->offer('x' x 65536); $back->is_write_blocked });
    $back_end->send('413');
    close $back_end->{in} or die "close: $!";
    is $client->expect_eof, '413', 'although the upload fails';
};

done_testing;

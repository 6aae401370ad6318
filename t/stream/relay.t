#!perl
use v5.36;

use lib 't/lib';
use Test::More;

use IO::Socket::INET;
use List::Util qw(max);

use Local::Subjects qw(LINES each_subject subject subjects);
use Local::Test     qw(loop_sleeps refused);

my @SMALL_QUEUE = (tuning => { high_watermark => 10_000, low_watermark => 5000 });

# Two objects on one Loop: ($source, $feeder, $sink, $reader).
sub two ($subject, $source_options = [], $sink_options = []) {
    my ($source, $feeder) = $subject->start(@$source_options);
    return ($source, $feeder, $subject->start(@$sink_options, beside => $feeder));
}

sub noise ($length) {
    srand 3;
    return pack 'N*', map { rand 2**32 } 1 .. $length / 4;
}

each_subject 'input is relayed to every kind of sink, with no callback' => sub ($subject) {
    my $bytes = noise(200_000);
    for my $other (subjects()) {
        my ($source, $feeder) = $subject->start;
        my ($sink,   $reader) = $other->start(beside => $feeder);
        is $source->pipe_to($sink), $source, 'pipe_to returns the source';
        $feeder->send($bytes);
        ok $reader->expect(length $bytes) eq $bytes, 'to ' . $other->name;
        is $source->events . $sink->events, '', 'no callback ran';
    }
};

each_subject "no framing applies, and the sink's write is not called" => sub ($subject) {
    my $writes = 0;
    my ($source, $feeder, $sink, $reader) = two(
        $subject,
        [framer         => [Netstring => max_frame => 1]],
        [LINES, methods => { write => sub (@) { $writes++ } }]
    );
    $source->pipe_to($sink);
    $feeder->send('not a netstring');
    is $reader->expect(15), 'not a netstring', 'the very bytes';
    is $writes,             0,                 'with no Perl call';
};

each_subject "buffered input goes first, behind the sink's own output" => sub ($subject) {
    my $sink;
    my $on_message = sub ($self, $message) { $self->on_message($message); $self->pipe_to($sink) };
    (my $source, my $feeder, $sink, my $reader) = two($subject, [LINES, on_message => $on_message]);
    my $expected = $reader->clog . "b\nunfinished, later";
    $feeder->send("a\nb\nunfinished");
    $feeder->await_event('message');
    $feeder->send(', later');
    ok $reader->expect(length $expected) eq $expected, 'from a callback';
    is $source->events, 'message(a)', 'no further message';

    ($source, $feeder, $sink, $reader) = two($subject, [LINES]);
    $feeder->send('unfinished');
    $feeder->settle;
    $source->pipe_to($sink);
    is $reader->expect(10), 'unfinished', 'from outside, with no new input';
};

each_subject 'the source stops reading while the sink is blocked' => sub ($subject) {
    my ($source, $feeder, $sink, $reader) = two($subject, [], \@SMALL_QUEUE);
    my $expected = $reader->clog;
    my $bytes    = noise(400_000);
    my ($sent, $peak) = (0, 0);
    my $feed = sub {
        $sent += $feeder->offer(substr $bytes, $sent, 16_384) if $sent < length $bytes;
        $peak = max($peak, $sink->pending_bytes);
    };
    $source->pipe_to($sink);
    for (1 .. 100) { $feed->(); $feeder->settle }
    $feeder->turn_until(sub { $feed->(); $reader->collect; $sent == length $bytes });
    $expected .= $bytes;
    ok $reader->expect(length $expected) eq $expected, 'everything arrives';
    cmp_ok $peak, '>',  0,               'the sink queued';
    cmp_ok $peak, '<=', 10_000 + 65_536, 'within one read of its watermark';
};

subtest 'the Loop sleeps while the sink is blocked' => sub {
    my (@pairs, $loop_owner);
    for my $subject (subjects()) {
        my ($source, $feeder) = $subject->start(beside => $loop_owner);
        my ($sink,   $reader) = $subject->start(beside => $loop_owner = $feeder);
        $sink->write('x' x 2**25);
        $source->pipe_to($sink);
        $feeder->send('waiting');
        push @pairs, $feeder, $reader;
    }
    loop_sleeps($loop_owner->loop);
};

each_subject 'a pause holds the relay' => sub ($subject) {
    my ($source, $feeder, $sink, $reader) = two($subject);
    $source->pipe_to($sink)->pause_read;
    $feeder->send('x');
    $feeder->settle;
    is $reader->received, '', 'paused';
    $source->resume_read;
    is $reader->expect(1), 'x', 'resumed';
};

each_subject 'EOF ends the sink, unless end is 0' => sub ($subject) {
    for my $row ([1], [1, end => 1], [0, end => 0]) {
        my ($ends, @options) = @$row;
        my ($source, $feeder, $sink, $reader) = two($subject);
        my $expected = $reader->clog . 'last';
        $source->pipe_to($sink, @options);
        $feeder->send('last');
        $feeder->finish;
        $feeder->await_event('eof');
        ok $reader->expect(length $expected) eq $expected, "(@options): everything arrives";
        $reader->settle;
        is $source->events,         'eof',   "the source's on_eof ran";
        is !!$sink->is_write_ended, !!$ends, $ends ? 'the sink has ended' : 'the sink has not';
    }
};

each_subject 'two calls make a proxy that passes half-closes' => ['half_close'] => sub ($subject) {
    my ($front, $client, $back, $server) = two($subject);
    $front->pipe_to($back);
    $back->pipe_to($front);
    $client->send('request');
    $client->finish;
    is $server->expect_eof, 'request', 'one way';
    $server->send('response');
    $server->finish;
    is $client->expect_eof, 'response', 'and back';
    $_->await_event('close') for $client, $server;
    is $_->events, 'eof close', 'a clean close' for $front, $back;
};

each_subject 'when one side is lost, the other sends its queue and closes' => sub ($subject) {
    my %rows = (
        'the sink closes'  => [1, sub ($sink) { $sink->close }],
        'the sink fails'   => [1, sub ($sink) { $sink->set_deadline(after => 0, operation => 'now') }],
        'the source fails' => [0, sub ($source) { $source->set_deadline(after => 0, operation => 'now') }],
    );
    for my $name (sort keys %rows) {
        my ($lost_index, $lose) = @{ $rows{$name} };
        for my $queued (0, 1) {
            my ($source, $feeder, $sink, $reader) = two($subject);
            my @sides = ([$source, $feeder], [$sink, $reader]);
            my ($lost, $lost_far, $left, $left_far) = map { @$_ } @sides[$lost_index, 1 - $lost_index];
            my $written = $queued ? $left_far->clog(2**19) : '';
            $source->pipe_to($sink);
            $lose->($lost);
            $lost_far->await_event('close');
            ok $left_far->expect(length $written) eq $written, "$name: the queue arrives" if $queued;
            $left_far->await_event('close');
            is $left->events, 'close', "$name: the other closes without an error";
        }
    }
};

each_subject 'a sink that closes after EOF leaves the source alone' => sub ($subject) {
    my ($source, $feeder, $sink, $reader) = two($subject);
    $source->pipe_to($sink);
    $feeder->finish;
    $feeder->await_event('eof');
    $sink->close;
    $feeder->settle;
    is $source->state, 'active', 'active';
};

each_subject 'unpipe returns to callbacks' => sub ($subject) {
    my ($source, $feeder, $sink, $reader) = two($subject, [LINES]);
    $source->pipe_to($sink);
    $feeder->send("relayed\n");
    $reader->expect(8);
    $sink->write('x' x 2**25);
    $feeder->settle;
    is $source->unpipe->unpipe, $source, 'returns the source';
    $feeder->send("mine\n");
    $feeder->await_event('message');
    $sink->close;
    $feeder->settle;
    is $source->events, 'message(mine)', 'whether the sink is blocked or closes';
};

each_subject 'the sink may still be connecting' => sub ($subject) {
    my $listener = IO::Socket::INET->new(LocalAddr => '127.0.0.1', Listen => 1) or die "listen: $@";
    my ($source, $feeder) = $subject->start;
    $feeder->send('early');
    my $sink = subject('TCP socket')
        ->class->connect(loop => $feeder->loop, host => '127.0.0.1', port => $listener->sockport);
    is $sink->state, 'connecting', 'connecting';
    $source->pipe_to($sink);
    $feeder->finish;
    $feeder->turn_until(sub { $sink->is_write_ended });
    is readline(scalar $listener->accept), 'early', 'the bytes and the EOF arrive';
};

each_subject 'a sink that cannot work is refused' => sub ($subject) {
    my ($source, $feeder, $sink, $reader) = two($subject);
    my @elsewhere = $subject->start;
    my @closed    = $subject->start(beside => $feeder);
    my @ended     = $subject->start(beside => $feeder);
    my %rows      = (
        'no sink'           => [undef],
        'not an object'     => ['sink'],
        'another object'    => [$feeder->loop],
        'on another Loop'   => [$elsewhere[0]],
        'closed'            => [$closed[0]->close],
        'ended'             => [$ended[0]->end],
        'an unknown option' => [$sink, bogus => 1],
    );
    refused sub { $source->pipe_to(@{ $rows{$_} }) }, 'pipe_to', $_ for sort keys %rows;
    $feeder->send('x');
    is $feeder->await_input(1), 'x', 'input still goes to the callback';
    refused sub { $source->close->pipe_to($sink) }, 'stream is closed';
};

done_testing;

#!perl
use v5.36;

use lib 't/lib';
use Test::More;

use Fcntl qw(F_GETFD F_GETFL FD_CLOEXEC O_NONBLOCK);

use Local::Subjects qw(LINES each_subject);
use Local::Test     qw(read_available refused);

sub ended_phrase ($subject) { $subject->has('split') ? 'no writable side' : 'writable side has ended' }

each_subject 'end with an empty queue finishes output at once, and input goes on' => sub ($subject) {
    my ($near, $far) = $subject->start(LINES);
    is $near->end('unframed'), $near, 'returns the object';
    ok $near->is_write_ended, 'output has ended';
    is $near->end('ignored'), $near, 'a second end does nothing';
    refused sub { $near->write('x') }, ended_phrase($subject);
    is $far->expect(8), 'unframed', 'the bytes are not framed';
    is $far->expect_eof, 'unframed', 'EOF follows them' if $subject->has('sees_end');
    ok !$far->saw_eof, 'a shared terminal shows no EOF' if !$subject->has('sees_end');

    $far->send("answer\n");
    $far->await_event('message');
    is $near->state, 'active', 'still active';
    $far->finish;
    $far->await_event('close');
    is $near->events, 'message(answer) eof close', 'until EOF';
};

each_subject 'end sends the queue first' => sub ($subject) {
    my ($near, $far) = $subject->start;
    my $written = $far->clog(100_000) . 'last';
    $near->end('last')->end('ignored');
    ok !$near->is_write_ended,                    'not ended while draining';
    ok $far->expect(length $written) eq $written, 'everything arrives';
    $far->turn_until(sub { $near->is_write_ended });
    ok $far->expect_eof eq $written, 'then EOF' if $subject->has('sees_end');
    is $near->events, '', 'the object stays open';
};

each_subject 'end refuses what write refuses, and then changes nothing' => sub ($subject) {
    my ($near, $far) = $subject->start;
    refused sub { $near->end($_) }, 'must be a scalar byte string' for [], "\x{100}";
    is $near->write('x'), 1, 'output is still open';
};

each_subject 'end works before attachment' => sub ($subject) {
    my ($near, $far) = $subject->make;
    my $written = $far->clog;
    $far->attach($near->end);
    ok $far->expect(length $written) eq $written,       'the queue is sent';
    ok $far->turn_until(sub { $near->is_write_ended }), 'and output ends';
};

each_subject 'EOF comes once, after all input, and leaves the object active' => sub ($subject) {
    my $flag;
    my ($near, $far) =
        $subject->start(LINES, on_eof => sub ($self) { $flag = $self->is_read_eof; $self->on_eof });
    $far->send("a\nb\n");
    $far->finish;
    $far->await_event('eof');
    $far->settle;
    is $near->events, 'message(a) message(b) eof', 'in order';
    ok $flag, 'is_read_eof was already true';
    is $near->state, 'active', 'active';

    if ($subject->has('half_close')) {
        $near->write('reply');
        is $far->expect(5), 'reply', 'it can still write';
    }
    is $near->end->events, 'message(a) message(b) eof close', 'end then closes it inside the call';
    is $near->last_error,  undef,                             'without an error';
};

each_subject 'end in on_eof closes once the queue is sent' => ['half_close'] => sub ($subject) {
    my ($near, $far) = $subject->start(on_eof => sub ($self) { $self->on_eof; $self->end });
    my $written = $far->clog(2**20);
    $far->finish;
    $far->await_event('eof');
    ok $far->expect_eof eq $written, 'everything arrives';
    $far->await_event('close');
    is $near->events, 'eof close', 'then it closes';
};

each_subject 'a frame cut off by EOF is dropped and counted' => sub ($subject) {
    my @rows = (
        ["a\ncut",        3, 'message(a) eof', LINES],
        ["a\n",           0, 'message(a) eof', LINES],
        ["\0\0\0\x09abc", 7, 'eof',            framer => ['U32BE']],
        ['raw',           0, 'data(raw) eof'],
    );
    for my $row (@rows) {
        my ($input, $truncated, $events, @spec) = @$row;
        my $in_on_eof;
        my ($near, $far) =
            $subject->start(@spec,
            on_eof => sub ($self) { $in_on_eof = $self->truncated_bytes; $self->on_eof });
        $far->send($input);
        $far->settle;
        is $near->truncated_bytes, 0, '0 before EOF';
        $far->finish;
        $far->await_event('eof');
        is $near->events,                 $events,    'no error';
        is $in_on_eof,                    $truncated, "$truncated in on_eof";
        is $near->close->truncated_bytes, $truncated, 'and after close';
    }
};

each_subject 'close_write drops the queue, also during an end' => ['plain'] => sub ($subject) {
    for my $ending (0, 1) {
        my ($near, $far) = $subject->start;
        my $written = $far->clog(5000);
        $near->end if $ending;
        is $near->close_write,   $near, 'returns the object';
        is $near->pending_bytes, 0,     'no queue';
        ok $near->is_write_ended, 'output has ended';
        refused sub { $near->write('x') }, ended_phrase($subject);
        ok $far->expect_eof eq substr($written, 0, -5000), 'what the kernel took arrives, then EOF'
            if $subject->has('sees_end');
        $near->close_write->end('ignored');
        $far->send('x');
        $far->await_event('data');
        is $near->events, 'data(x)', 'input goes on';
    }
};

each_subject 'close_read drops input without on_eof, and output goes on' => ['plain'] => sub ($subject) {
    my ($near, $far) = $subject->start(LINES, on_message => sub ($self, $) { $self->pause_read });
    $far->send("a\nb\n");
    $far->settle;
    is $near->close_read->close_read, $near, 'returns the object';
    ok $near->is_read_closed, 'is_read_closed';
    $near->resume_read->write('x');
    is $far->expect(1), 'x', 'it can write';
    $far->settle;
    ok !$near->is_read_eof, 'that was no EOF';
    is $near->events, '', 'no callback';
};

each_subject 'the object closes when the second direction finishes' => ['plain'] => sub ($subject) {
    for my $calls (
        [qw(close_read end)],         [qw(end close_read)],
        [qw(close_read close_write)], [qw(close_write close_read)]
        )
    {
        my ($first, $second) = @$calls;
        my ($near,  $far)    = $subject->start;
        is $near->$first->events,  '',       "not at $first";
        is $near->$second->events, 'close',  "but inside $second";
        is $far->near_handles,     'closed', 'the handles are closed';
    }
};

each_subject 'a finished direction closes its own handle, but not a shared one' => ['plain'] =>
    sub ($subject) {
    my $split = $subject->has('split');
    my %rows  = (end => 'write', close_write => 'write', close_read => 'read', eof => 'read');
    for my $way (sort keys %rows) {
        my $side = $rows{$way};
        my ($far, @seen);
        my $look = sub ($self) {
            @seen = ($far->near_handles, map { $self->$_ } "${side}_fh", "${side}_fd");
        };
        (my $near, $far) = $subject->start(on_eof => $look);
        if ($way eq 'eof') {
            $far->finish;
            $far->turn_until(sub { @seen });
        }
        else { $look->($near->$way) }
        is $seen[0], !$split ? 'open' : $side eq 'read' ? 'write only' : 'read only', $way;
        is scalar(grep { defined } @seen[1, 2]), $split ? 0 : 2, 'the accessors agree';
    }
    };

each_subject 'close drops everything and calls on_close inside the call' => sub ($subject) {
    my ($far, @seen);
    my $on_close =
        sub ($self) { @seen = ($self->state, $self->read_fh, $far->near_handles); $self->on_close };
    (my $near, $far) = $subject->start(on_close => $on_close, deadline => { after => 60, operation => 'x' });
    $far->clog;
    $far->send('unread');
    is $near->close, $near, 'returns the object';
    is_deeply \@seen, ['closed', undef, 'closed'], 'on_close saw a terminal object';
    is $near->$_,       $near, "$_ then does nothing" for qw(close end close_read close_write);
    is $near->end('x'), $near, 'nor does end with bytes';
    $far->settle;
    is $near->events,                          'close', 'one callback';
    is $far->loop->count,                      0,       'the Loop has let go';
    is $far->loop->resources->{active_timers}, 0,       'the deadline is cancelled';

    ($near, $far) = $subject->make;
    is $near->close->events, 'close', 'it works unattached';
};

each_subject 'detach hands back open handles' => ['plain'] => sub ($subject) {
    for my $constructor (qw(start make)) {
        my ($near, $far) = $subject->$constructor;
        $near->{mine} = 1;
        my $returned = $near->detach;
        my @handles  = $subject->has('socket') ? ($returned) x 2 : @$returned{qw(read_fh write_fh)};
        is_deeply [map { fileno $_ } @handles], [map { fileno $_ } $far->near_read, $far->near_write],
            "$constructor: the same descriptors";
        is $near->state, 'detached', 'state';
        refused sub { $near->detach },     'already closed';
        refused sub { $near->write('x') }, 'stream is closed';
        is_deeply { %{ $near->close } }, { mine => 1 }, 'no callback, and the keys are kept';

        undef $near;
        $far->send('in');
        $far->settle;
        $far->drop_loop;
        for my $handle (@handles) {
            ok !(fcntl($handle, F_GETFL, 0) & O_NONBLOCK), 'blocking';
            ok fcntl($handle, F_GETFD, 0) & FD_CLOEXEC,    'close-on-exec';
        }
        is read_available($handles[0]), 'in', 'the Loop no longer reads';
        syswrite $handles[1], 'out';
        is $far->arrives(3), 'out', 'the caller can write';
    }
};

each_subject 'detach loses no input, and the handles can be adopted again' => ['plain'] => sub ($subject) {
    my ($near, $far) = $subject->start(LINES);
    $far->send('buffered');
    $far->settle;
    $far->send('in the kernel');
    $near->detach;
    my $heir = $far->construct($subject->class, loop => $far->loop);
    is $far->await_input(21), 'bufferedin the kernel', 'the new object gets it all';
};

each_subject 'detach is refused with a queue, and when closed' => ['plain'] => sub ($subject) {
    my ($near, $far) = $subject->start;
    my $written = $far->clog;
    refused sub { $near->detach }, 'pending output must drain';
    ok $far->expect(length $written) eq $written, 'the queue is intact';
    refused sub { $near->close->detach }, 'already closed';
};

each_subject 'detach gives undef for a released handle' => ['split'] => sub ($subject) {
    my ($near, $far) = $subject->start;
    is_deeply $near->end->detach, { read_fh => $far->near_read, write_fh => undef }, 'after end';
    ($near, $far) = $subject->start;
    is_deeply $near->close_read->detach, { read_fh => undef, write_fh => $far->near_write },
        'after close_read';
};

done_testing;

#!perl
use v5.36;

use lib 't/lib';
use Test::More;

use List::Util qw(max);

use B               ();
use Local::Subjects qw(LINES each_subject);

sub pausing_at ($wanted) {
    return on_message => sub ($self, $message) {
        $self->on_message($message);
        $self->pause_read if $message eq $wanted;
    };
}

each_subject 'every byte arrives unchanged and in order' => sub ($subject) {
    srand 1;
    my $bytes = join '', (map { chr } 0 .. 255), map { pack 'N', rand 2**32 } 1 .. 100_000;
    my @lengths;
    my $on_data = sub ($self, $chunk) { push @lengths, length $chunk; $self->{input} .= $chunk };
    my ($near, $far) = $subject->start(on_data => $on_data);
    $far->send($bytes);
    ok $far->await_input(length $bytes) eq $bytes, 'the same bytes';
    ok !utf8::is_utf8($near->input),               'not decoded';
    ok !grep({ !$_ } @lengths),                    'never empty';
    cmp_ok max(@lengths), '<=', 65_536, 'at most the default read_size at a time';
};

each_subject 'the program may keep and change what it is given' => sub ($subject) {
    for my $row ([on_data => tuning => { read_size => 2 }], [on_message => LINES]) {
        my ($name, @spec) = @$row;
        my @kept;
        my ($near, $far) = $subject->start(@spec, $name => sub { $_[1] =~ s/\n?\z/!/; push @kept, \$_[1] });
        $far->send("a\nb\nc\n");
        $far->turn_until(sub { @kept == 3 });
        is join('', map { $$_ } @kept), 'a!b!c!', $name;
    }
};

each_subject 'nothing is read before attachment' => ['plain'] => sub ($subject) {
    my ($near, $far) = $subject->make;
    $far->send('waiting');
    $far->settle;
    is $far->unread_by_near, 7, 'the bytes stay in the kernel';
    $far->attach($near);
    is $far->await_input(7), 'waiting', 'until then';
};

each_subject 'each read of read_size is one on_data' => sub ($subject) {
    my ($near, $far) = $subject->start(tuning => { read_size => 4 });
    $far->send('0123456789');
    $far->loop->poll;
    is $near->events, 'data(0123) data(4567) data(89)', 'all in one turn';
};

each_subject 'read_budget_bytes caps a turn' => sub ($subject) {
    my ($near, $far) = $subject->start(tuning => { read_size => 4, read_budget_bytes => 8 });
    $far->send('x' x 20);
    is_deeply [map { $far->loop->poll; length $near->input } 1 .. 3], [8, 16, 20], 'the rest comes later';
};

each_subject 'the budget is 64 KiB by default, and 0 lifts it' => ['socket', 'plain'] => sub ($subject) {
    for my $row ([65_536], [70_000, read_budget_bytes => 0]) {
        my ($expected, %tuning) = @$row;
        my $far;
        my $left    = 70_000 - 2048;
        my $on_data = sub ($self, $bytes) {
            $self->{input} .= $bytes;
            $left -= $far->offer('x' x ($left < 1024 ? $left : 1024)) if $left;
            $far->run_once(1) while $left && $far->unread_by_near < 1024;
        };
        (my $near, $far) = $subject->start(tuning => { read_size => 1024, %tuning }, on_data => $on_data);
        $far->send('x' x 2048);
        $far->loop->poll;
        is length $near->input, $expected, "$expected bytes in one turn";
    }
};

each_subject 'frames are assembled across reads, and may be empty' => sub ($subject) {
    my ($near, $far) = $subject->start(LINES);
    for my $piece ('o', "ne\n\ntw", "o\n") {
        $far->send($piece);
        $far->settle;
    }
    is $near->events, 'message(one) message() message(two)', 'three messages';
};

each_subject 'max_buffer limits one frame and nothing else' => sub ($subject) {
    my ($near, $far) = $subject->start(tuning => { max_buffer => 4 });
    $far->send('0123456789');
    is $far->await_input(10), '0123456789', 'raw input is unaffected';

    ($near, $far) = $subject->start(LINES, tuning => { max_buffer => 4 });
    $far->send("abc\n" x 50);
    $far->await_event(message => 50);
    is $near->state, 'active', 'a burst of frames at the limit passes';
};

each_subject 'a pause holds input and lets output through' => sub ($subject) {
    my ($near, $far) = $subject->start;
    is $near->pause_read, $near, 'pause_read returns the object';
    $near->pause_read;
    ok $near->is_read_paused, 'paused';
    $far->send('held');
    my $written = $far->clog;
    ok $far->expect(length $written) eq $written, 'the queue is sent';
    is $near->resume_read, $near, 'resume_read returns the object';
    ok !$near->is_read_paused, 'one resume undoes two pauses';
    is $near->events,        '',     'input in the kernel waits for the Loop';
    is $far->await_input(4), 'held', 'and then comes';

    $near->resume_read->resume_read->pause_read;
    $far->send('more');
    $far->settle;
    is $near->input, 'held', 'one pause undoes two resumes';
};

each_subject 'a pause before attachment holds' => sub ($subject) {
    my ($near, $far) = $subject->make;
    $far->attach($near->pause_read);
    $far->send('x');
    $far->settle;
    is $near->events, '', 'nothing is delivered';
    $near->resume_read;
    is $far->await_input(1), 'x', 'until resume_read';
};

each_subject 'a pause in a callback holds the frames already read' => sub ($subject) {
    my ($near, $far) = $subject->start(LINES, pausing_at('a'));
    $far->send("a\nb\nc\npart");
    $far->settle;
    is $near->events, 'message(a)', 'from the next message on';
    $near->resume_read;
    is $near->events, 'message(a) message(b) message(c)', 'resume_read delivers them before it returns';
    $far->send("ial\n");
    $far->await_event(message => 4);
    like $near->events, qr/message\(partial\)\z/, 'the unfinished frame was kept';
};

each_subject 'a pause during resume_read holds again' => sub ($subject) {
    my ($near, $far) = $subject->start(LINES, pausing_at('stop'));
    $far->send("stop\nb\nstop\nd\n");
    $far->settle;
    is $near->resume_read->count('message'), 3, 'up to the next pause';
    is $near->resume_read->count('message'), 4, 'then the rest';
};

each_subject 'resume_read in an input callback does not nest' => sub ($subject) {
    my $on_message = sub ($self, $message) {
        $self->on_message($message);
        $self->pause_read->resume_read;
        $self->note('returning');
    };
    my ($near, $far) = $subject->start(LINES, on_message => $on_message);
    $far->send("a\nb\n");
    $far->loop->poll;
    is $near->events, 'message(a) returning message(b) returning', 'frames follow the return';
};

each_subject 'a pause holds back EOF' => sub ($subject) {
    my ($near, $far) = $subject->start(LINES, pausing_at('a'));
    $far->send("a\nb\n");
    $far->finish;
    $far->settle;
    is $near->events, 'message(a)', 'no on_eof';
    ok !$near->is_read_eof, 'no is_read_eof';
    $near->resume_read;
    $far->await_event('eof');
    is $near->events, 'message(a) message(b) eof', 'EOF follows the held frames';
};

each_subject 'pause and resume do nothing once input is over' => sub ($subject) {
    my ($near, $far) = $subject->start;
    $far->finish;
    $far->await_event('eof');
    for my $when ('after EOF', 'after close') {
        is $near->pause_read, $near, "pause_read $when";
        ok !$near->is_read_paused, 'does not pause';
        is $near->resume_read, $near, "resume_read $when";
        $far->settle;
        $near->close;
    }
    is $near->events, 'eof close', 'no second EOF';
};

subtest 'a long read is shared with its copies, and stays as it was' => sub {
    my $loop = Linux::Event::Loop->new;
    my ($near, $far) = Local::Test::unix_pair();
    my (@kept, @is_shared);
    my $stream = Linux::Event::IO::Sock::Stream->new(
        loop    => $loop,
        fh      => $near,
        on_data => sub ($, $bytes) {
            push @is_shared, B::svref_2object(\$bytes)->FLAGS & B::SVf_IsCOW() ? 1 : 0;
            push @kept,      $bytes;
        },
    );
    my @sent = map { chr(65 + $_ % 26) x $_ } 5000, 32_768, 20_001, 5000;
    for my $bytes (@sent) {
        my $count = @kept;
        syswrite $far, $bytes;
        Local::Test::wait_for($loop, sub { @kept > $count });
    }
    is_deeply \@is_shared, [1, 1, 1, 1], 'the signature made no copy';
    ok "@kept" eq "@sent", 'and later reads left the kept ones alone';
};

done_testing;

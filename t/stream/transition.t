#!perl
use v5.36;

use lib 't/lib';
use Test::More;

use Linux::Event::Test::Clock;
use Local::Subjects qw(LINES each_subject subject subjects);
use Local::Test     qw(exception refused unix_pair);

my @COMMAS = (framer => [Delimiter => ',']);

# An object of a line class that has read $bytes and is paused with all of them undelivered.
sub holding ($subject, $bytes, @options) {
    my $hold =
        sub ($self, $message) { $message eq 'hold' ? $self->pause_read : $self->note(message => $message) };
    my ($near, $far) = $subject->start(LINES, methods => { on_message => $hold }, @options);
    $far->send("hold\n$bytes");
    $far->turn_until(sub { $near->is_read_paused });
    return ($near, $far);
}

each_subject 'the same object goes on in the new class' => sub ($subject) {
    my $target = $subject->class(@COMMAS, methods => { on_eof => sub ($self) { $self->note('new eof') } });
    my ($near, $far) = $subject->start(LINES, data => 'mine', deadline => { after => 500, operation => 'x' });
    my @kept   = qw(loop data read_fd write_fd deadline deadline_operation state transport_name);
    my @before = map { $near->$_ } @kept;
    is $near->transition_to($target), $near,   'returns the object';
    is ref $near,                     $target, 'reblessed';
    is_deeply [map { $near->$_ } @kept], \@before, "kept: @kept";
    $far->send("a\nb,");
    $far->finish;
    $far->await_event('new eof');
    is $near->events, "message(a\nb) new eof", "the target's framer and methods";
};

each_subject 'queued output is kept, and send uses the new framer' => sub ($subject) {
    my ($near, $far) = $subject->start(LINES);
    my $written = $far->clog . "old\nnew,";
    $near->send('old');
    $near->transition_to($subject->class(@COMMAS))->send('new');
    ok $far->expect(length $written) eq $written, 'byte for byte';
    refused sub { $near->transition_to($subject->class)->send('x') }, 'requires a framed';
};

each_subject 'buffered bytes, then input, then new reads' => sub ($subject) {
    my ($near, $far) = $subject->start(LINES);
    $far->send('a,b');
    $far->settle;
    $far->send('e,');
    $near->transition_to($subject->class(@COMMAS), input => 'c,d');
    is $near->events, 'message(a) message(bc)', 'whole frames come before the call returns';
    $far->await_event(message => 3);
    is $near->events, 'message(a) message(bc) message(de)', 'the rest joins the next read';
};

each_subject 'a raw target gets the leftover, header and all' => sub ($subject) {
    my ($near, $far) = $subject->start(framer => ['Netstring']);
    $far->send('9:abc');
    $far->settle;
    is $near->transition_to($subject->class, input => '+')->input, '9:abc+', 'through on_data';
};

each_subject 'from an input callback, the leftover follows its return' => sub ($subject) {
    my $commas = $subject->class(@COMMAS);
    my $raw    = $subject->class;
    my @rows   = (
        ['framed to framed', 'message(a) message(b)', [$commas], LINES],
        ['framed to raw',    'data(a,b,)',            [$raw],    LINES],
        ['raw to framed',    'message(a) message(b)', [$commas, input => 'a,b,']],
        ['raw to raw',       'data(a,b,)',            [$raw,    input => 'a,b,']],
    );
    for my $row (@rows) {
        my ($name, $events, $arguments, @spec) = @$row;
        my $switch = sub ($self, $) { $self->transition_to(@$arguments)->note('returning') };
        my ($near, $far) =
            $subject->start(@spec, methods => { (@spec ? 'on_message' : 'on_data') => $switch });
        $far->send("switch\na,b,");
        $far->loop->poll;
        is $near->events, "returning $events", $name;
    }
};

each_subject 'transitions may follow each other within one read' => sub ($subject) {
    my ($lines, $commas);
    my $switch = sub ($self, $message) {
        $self->note(message => $message);
        $self->transition_to(ref $self eq $lines ? $commas : $lines);
    };
    ($lines, $commas) = map { $subject->class(@$_, methods => { on_message => $switch }) } [LINES], \@COMMAS;
    my ($near, $far) = $subject->start(class => $lines);
    $far->send("a,1\nb\n2,c\nd,");
    $far->loop->poll;
    is $near->events, "message(a,1) message(b\n2) message(c) message(d)", 'each frame by its own class';
};

each_subject 'a pause is kept, and holds the leftover' => sub ($subject) {
    my ($near, $far) = holding($subject, 'a,');
    $near->transition_to($subject->class(@COMMAS), input => 'b,');
    $far->settle;
    ok $near->is_read_paused, 'paused';
    is $near->events,              '',                      'nothing is delivered';
    is $near->resume_read->events, 'message(a) message(b)', 'until resume_read';
};

each_subject 'a leftover that the target cannot parse is a framing error' => sub ($subject) {
    my ($near, $far) = $subject->start;
    $near->transition_to($subject->class(framer => ['Netstring']), input => '1:a,oops');
    $far->await_event('close');
    is $near->events, 'message(a) error(framing/frame) close', 'after the good frame';
};

each_subject 'after EOF the target needs no input callback' => sub ($subject) {
    my ($near, $far) = $subject->start;
    $far->finish;
    $far->await_event('eof');
    $near->transition_to($subject->class(methods => { on_data => undef }));
    $far->settle;
    ok $near->is_read_eof, 'EOF is kept';
    is $near->end->events, 'eof close', 'and not repeated';
};

each_subject "tuning becomes the target's, whatever tune had set" => sub ($subject) {
    my ($near, $far) = $subject->start;
    $near->tune(read_size => 1, max_pending_bytes => 1);
    $near->transition_to($subject->class(tuning => { read_size => 3 }));
    $far->send('abcd');
    $far->await_input(4);
    $far->clog;
    is $near->events, 'data(abc) data(d)', 'read_size and max_pending_bytes';
    $near->transition_to($subject->class(LINES, tuning => { message_batch_size => 2 }), input => "a\nb\nc\n");
    like $near->events, qr/ batch\(a,b\) batch\(c\)\z/, 'message_batch_size';
};

each_subject 'blocked is judged by the new high watermark, without on_drain' => sub ($subject) {
    my ($near, $far) = $subject->start;
    $far->clog(5000);
    for my $high (4999, 5000) {
        $near->transition_to($subject->class(tuning => { high_watermark => $high, low_watermark => 0 }));
        is !!$near->is_write_blocked, $high < 5000, "high_watermark $high";
    }
    $far->turn_until(sub { $far->collect; !$near->pending_bytes });
    is $near->events, '', 'no on_drain';
};

each_subject 'timeouts of the constructor and of tune stay; all intervals restart' => sub ($subject) {
    my @timeouts = qw(idle_timeout read_timeout write_timeout);
    my ($near, $far) = $subject->start(tuning => { map { $_ => 100 } @timeouts }, idle_timeout => 200);
    $near->tune(read_timeout => 0)->transition_to($subject->class(tuning => { map { $_ => 300 } @timeouts }));
    is_deeply [map { $near->$_ } @timeouts], [200, 0, 300], 'the values';

    my $clock = Linux::Event::Test::Clock->new;
    for my $operation (qw(idle read write)) {
        ($near, $far) = $subject->start("${operation}_timeout" => 10);
        if ($operation eq 'write') { $near->write('x' x 2**25); $far->await_stall }
        $clock->advance(6);
        $near->transition_to($subject->class);
        is_deeply [map { $clock->advance($_); $far->settle; $near->events } 9, 2],
            ['', "error(timeout/$operation) close"], "$operation restarted";
    }
};

each_subject 'constructor callbacks apply wherever their name does' => sub ($subject) {
    my ($near, $far) = $subject->start(
        on_data  => sub ($self, $bytes) { $self->note(coderef => $bytes) },
        on_close => sub ($self) { $self->note('coderef close') },
    );
    $near->transition_to($subject->class(LINES),     input => "a\n");
    $near->transition_to($subject->class,            input => 'b');
    $near->transition_to($subject->class(bare => 1), input => 'c');
    is $near->close->events, 'message(a) coderef(b) coderef(c) coderef close', 'and methods elsewhere';
};

each_subject 'a refusal leaves the class and the buffers as they were' => sub ($subject) {
    my ($near, $far) = holding($subject, "abc\n");
    my $written = $far->clog(5000);
    my ($class, $raw, $kind) = (ref $near, $subject->class, $subject->kind);
    my $change = 'cannot change ordered-byte resource kind';
    my @rows   = (
        (map { ['target class is required', $_] } undef, '', [], $near),
        ['already active',           $class],
        ["$change ($kind -> other)", 'Local::FarEnd'],
        (map { ["$change ($kind -> ${\ $_->kind})", $_->class] } grep { $_->kind ne $kind } subjects()),
        (map { ['input must be a byte string', $raw, input => $_] } [], "\x{100}"),
        ['unknown options',         $raw, bogus => 1],
        ['has no on_data callback', $subject->class(bare        => 1)],
        ['has no message sink',     $subject->class(LINES, bare => 1)],
        [
            'has no message sink',
            $subject->class(
                LINES,
                methods => { on_messages        => undef },
                tuning  => { message_batch_size => 2 }
            )
        ],
        [
            'preserved input exceeds target max_buffer',
            $subject->class(LINES, tuning => { max_buffer => 5 }),
            input => 'xy'
        ],
        [
            'queued output exceeds target max_pending_bytes',
            $subject->class(tuning => { max_pending_bytes => 4999 })
        ],
        ['read_size must be a positive integer', $subject->class(tuning => { read_size => 0 })],
        ['cannot define on_data', $subject->class(LINES, methods => { on_data => sub (@) { } })],
    );
    refused sub { $near->transition_to(@$_[1 .. $#$_]) }, $_->[0] for @rows;
    is ref $near,                  $class,         'the class';
    is $near->resume_read->events, 'message(abc)', 'the input';
    ok $far->expect(length $written) eq $written, 'the output';
    refused sub { $near->close->transition_to($raw) }, 'stream is closed';
};

each_subject "the target's limits may be met exactly" => sub ($subject) {
    my ($near, $far) = holding($subject, 'abc');
    $far->clog(5000);
    $near->transition_to($subject->class(LINES, tuning => { max_buffer => 5, max_pending_bytes => 5000 }),
        input => "d\n");
    is $near->resume_read->events, 'message(abcd)', 'accepted';
};

subtest 'a failure of held output makes the transition do nothing' => sub {
    my $subject = subject('Unix socket');
    my ($target, $error) = $subject->class(@COMMAS);
    my $change = sub ($self, $) {
        $self->send('held');
        $error //= exception(sub { $self->transition_to($target) });
    };
    my ($near, $far) = unix_pair();
    my $loop = Linux::Event::Loop->new;
    my $stream =
        $subject->class(LINES, methods => { on_message => $change })->new(loop => $loop, fh => $near);
    syswrite $far, "a\nb\n";
    close $far;
    $loop->run_until_idle;
    is $error,                         undef,   'nothing is thrown';
    is $stream->last_error->operation, 'write', 'and the failure is reported';
};

done_testing;

#!perl
use v5.36;

use lib 't/lib';
use Test::More;

use Local::Subjects qw(LINES each_subject);
use Local::Test     qw(refused);

my @TIMEOUTS = qw(idle_timeout read_timeout write_timeout);

# Each is [phrase, bad pairs], for a raw class.
my @FAULTS = (
    ['unknown options: bogus',                                              bogus              => 1],
    ['low_watermark must be <= high_watermark',                             high_watermark     => 100],
    ['low_watermark must be <= high_watermark',                             low_watermark      => 1_048_577],
    ['message_batch_size is available only to framed ordered-byte classes', message_batch_size => 2],
    map({ ['write_coalescing', write_coalescing => $_] } 'always', 1, undef),
);
for my $key (qw(read_size max_buffer)) {
    push @FAULTS, map { ["$key must be a positive integer", $key => $_] } 0, -1, 1.5, '1e3', '', "1\n",
        undef, [];
}
for my $key (
    qw(read_budget_bytes read_batch_bytes message_batch_size high_watermark low_watermark max_pending_bytes))
{
    push @FAULTS, map { ["$key must be a non-negative integer", $key => $_] } -1, 1.5, 'many', undef, [];
}
for my $key (@TIMEOUTS) {
    push @FAULTS, ['exceeds the supported timer range', $key => 2_147_483_648],
        map { ["$key must be a non-negative number of seconds", $key => $_] } -1, 'soon', 'NaN', 9**9**9,
        undef, [];
}

sub tuned_by ($code) { (methods => { stream_tuning => $code }) }

each_subject 'stream_tuning is called once, and returns pairs or a hash' => sub ($subject) {
    for my $result ([idle_timeout => 1.5], [{ idle_timeout => 1.5 }]) {
        my @calls;
        my $class = $subject->class(tuned_by(sub (@arguments) {
            push @calls, \@arguments;
            @$result;
        }));
        is + ($subject->make(class => $class))[0]->idle_timeout, 1.5, 'the value applies' for 1, 2;
        is_deeply \@calls, [[$class]], 'one call, with the class name';
    }
};

each_subject "stream_tuning is inherited, and an override replaces the parent's" => sub ($subject) {
    my $parent = $subject->class(tuning => { idle_timeout => 5, read_timeout => 6 });
    for my $row (['5 6 0'], ['0 0 7', tuning => { write_timeout => 7 }]) {
        my ($expected, @spec) = @$row;
        my ($near) = $subject->make(class => Local::Recorder::subclass($parent, @spec));
        is join(' ', map { $near->$_ } @TIMEOUTS), $expected, "timeouts $expected";
    }
};

each_subject 'bad class tuning is refused at each construction' => sub ($subject) {
    my $far = $subject->far;
    for my $fault (@FAULTS, ['odd option list', 'read_size']) {
        my ($phrase, @pairs) = @$fault;
        my $class = $subject->class(tuned_by(sub ($) { @pairs }));
        refused sub { $far->construct($class) }, $phrase for 1, 2;
    }
    refused sub { $subject->make(LINES, tuning => { read_batch_bytes => 2 }) },
        'read_batch_bytes is available only to raw ordered-byte classes';
};

each_subject 'tune makes the same checks, and a refusal changes nothing' => sub ($subject) {
    my ($near, $far) = $subject->start(map { $_ => 500 } @TIMEOUTS);
    for my $fault (@FAULTS) {
        my ($phrase, @pairs) = @$fault;
        refused sub {
            $near->tune(read_size => 1, (map { $_ => 9 } @TIMEOUTS), @pairs);
        }, $phrase;
    }
    is_deeply [map { $near->$_ } @TIMEOUTS], [500, 500, 500], 'the timeouts are unchanged';
    $far->send('abc');
    $far->await_input(3);
    is $near->events, 'data(abc)', 'and so is read_size';
    refused sub { $near->close->tune(read_size => 1) }, 'stream is closed';

    ($near, $far) = $subject->start(LINES);
    refused sub { $near->tune(read_batch_bytes => 2) }, 'read_batch_bytes is available only to raw';
};

each_subject 'the extreme values work' => sub ($subject) {
    my %huge =
        map { $_ => 2**40 } qw(read_budget_bytes max_buffer high_watermark low_watermark max_pending_bytes);
    my ($near, $far) =
        $subject->start(LINES, tuning => { %huge, read_size => 1, map { $_ => 2_147_483_647 } @TIMEOUTS });
    $far->send("ab\n");
    $far->settle;
    is $near->events,       'message(ab)', 'input arrives and nothing expires';
    is $near->idle_timeout, 2_147_483_647, 'the longest timeout';
};

each_subject 'tune changes the named keys of one object' => sub ($subject) {
    my $class = $subject->class(tuning => { read_size => 3, high_watermark => 10, low_watermark => 5 });
    my ($near,  $far)       = $subject->start(class => $class);
    my ($other, $other_far) = $subject->start(class => $class);
    is $near->tune(read_size => 2), $near, 'returns the object';
    $near->tune(idle_timeout => 500)->tune;
    refused sub { $near->tune(low_watermark => 11) }, 'low_watermark must be <= high_watermark';
    for my $end ($far, $other_far) { $end->send('abcd'); $end->await_input(4) }
    is $near->events,        'data(ab) data(cd)', 'the new value outlasts later calls';
    is $other->events,       'data(abc) data(d)', 'another object keeps the old one';
    is $other->idle_timeout, 0,                   'and its timeouts';
};

each_subject 'new watermarks are judged at once' => sub ($subject) {
    my ($near, $far) = $subject->start;
    $far->clog(5000);
    my @steps = (
        [5000, 0,    0, '',      'at the high watermark'],
        [4999, 0,    1, '',      'above it'],
        [9000, 4999, 1, '',      'between the two'],
        [9000, 5000, 0, 'drain', 'at the low one'],
        [9000, 0,    0, 'drain', 'between the two again'],
    );
    for my $step (@steps) {
        my ($high, $low, $blocked, $events, $name) = @$step;
        $near->tune(high_watermark => $high, low_watermark => $low);
        is_deeply [$near->is_write_blocked ? 1 : 0, $near->events], [$blocked, $events], $name;
    }
};

each_subject 'a lower limit spares what is held, until it grows' => sub ($subject) {
    my ($near, $far) = $subject->start;
    $far->clog(5000);
    is $near->tune(max_pending_bytes => 10)->pending_bytes, 5000, 'the queue stays';
    $near->write('x');
    is $near->events, 'error(output_limit/write) close', 'the next write fails';

    ($near, $far) = $subject->start(LINES);
    $far->send('0123456789');
    $far->settle;
    $near->tune(max_buffer => 4);
    $far->settle;
    is $near->events, '', 'the unfinished frame stays';
    $far->send('x');
    $far->await_event('close');
    is $near->events, 'error(framing/frame) close', 'the next byte fails';
};

each_subject 'message_batch_size switches callbacks, even within a read' => sub ($subject) {
    my %methods = (
        on_message => sub ($self, $message) {
            $self->note(message => $message);
            $self->tune(message_batch_size => 2) if $message eq 'a';
        },
        on_messages => sub ($self, $batch) {
            $self->note(batch => join ',', @$batch);
            $self->tune(message_batch_size => 0);
        },
    );
    my ($near, $far) = $subject->start(LINES, methods => \%methods);
    $far->send("a\nb\nc\nd\ne\n");
    $far->settle;
    is $near->events, 'message(a) batch(b,c) message(d) message(e)', 'on and off again';
};

each_subject 'read_batch_bytes can change within a read' => sub ($subject) {
    my $on_data = sub ($self, $bytes) { $self->on_data($bytes); $self->tune(read_batch_bytes => 3) };
    my ($near, $far) =
        $subject->start(tuning => { read_batch_bytes => 4, read_size => 4 }, on_data => $on_data);
    $far->send('abcdefghijk');
    $far->await_input(11);
    is $near->events, 'data(abcd) data(efg) data(hij) data(k)', 'nothing is lost';
};

each_subject 'the other batch mode needs its callback' => sub ($subject) {
    my ($near, $far) = $subject->start(LINES, methods => { on_messages => undef });
    refused sub { $near->tune(message_batch_size => 2) }, 'changing message_batch_size requires';

    ($near, $far) =
        $subject->start(LINES, methods => { on_message => undef }, tuning => { message_batch_size => 2 });
    refused sub { $near->tune(message_batch_size => 0) }, 'changing message_batch_size requires';
    is $near->tune(message_batch_size => 3), $near, 'another size in the same mode does not';

    ($near, $far) = $subject->start(
        LINES,
        methods    => { on_message => undef },
        on_message => sub ($self, $message) { $self->note(coderef => $message) },
    );
    $near->tune(message_batch_size => 2)->tune(message_batch_size => 0);
    $far->send("a\n");
    $far->settle;
    is $near->events, 'coderef(a)', 'a constructor callback counts';
};

done_testing;

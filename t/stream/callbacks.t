#!perl
use v5.36;

use lib 't/lib';
use Test::More;

use Local::Subjects qw(LINES each_subject);
use Local::Test     qw(exception);

my $thrown = { reason => 'an exception object' };

# A callback that records as usual and then dies, the first time only.
sub dying ($name, $exception = $thrown) {
    my $calls = 0;
    return $name => sub ($self, @arguments) { $self->$name(@arguments); die $exception if !$calls++ };
}

each_subject 'a coderef replaces the method, per name and per object' => sub ($subject) {
    my $class = $subject->class;
    my @arguments;
    my ($near,  $far) = $subject->start(class => $class, on_data => sub (@given) { @arguments = @given });
    my ($other, $other_far) = $subject->start(class => $class, beside => $far);
    for my $end ($far, $other_far) {
        $end->send('x');
        $end->finish;
        $end->await_event('eof');
    }
    is_deeply \@arguments, [$near, 'x'], 'the coderef got the object and the bytes';
    is $near->events,  'eof',         'other names still use methods';
    is $other->events, 'data(x) eof', 'and so do other objects';
};

each_subject 'every callback can be a coderef, and is called in void context' => sub ($subject) {
    my @calls;
    my %callbacks = map {
        my $name = $_;
        ("on_$name" => sub (@given) { push @calls, "$name/" . @given . (defined wantarray ? '!' : '') })
    } qw(message drain eof error close);
    my ($near, $far) =
        $subject->start(LINES, %callbacks, tuning => { high_watermark => 0, low_watermark => 0 });
    $far->expect(length $far->clog);
    $far->send("a\n");
    $far->finish;
    $far->turn_until(sub { $near->is_read_eof });
    $near->set_deadline(after => 0, operation => 'now');
    $far->turn_until(sub { $near->is_closed });
    is "@calls",      'drain/1 message/2 eof/1 error/2 close/1', 'each with its arguments';
    is $near->events, '',                                        'no method ran';
};

each_subject 'ending input from a callback drops the frames already read' => sub ($subject) {
    my %expected = (close => 'message(a) close');
    @expected{qw(close_read detach)} = ('message(a)') x 2 if $subject->has('plain');
    for my $method (sort keys %expected) {
        my $kept;
        my $on_message = sub ($self, $message) { $self->on_message($message); $kept = $self->$method };
        my ($near, $far) = $subject->start(LINES, on_message => $on_message);
        $far->send("a\nb\nc\n");
        $far->await_event('message');
        $far->settle;
        is $near->events, $expected{$method}, $method;
    }
};

each_subject 'close may be called from every callback' => sub ($subject) {
    my %rows = (
        on_data  => ['data(x) close', sub ($near, $far) { $far->send('x') }],
        on_eof   => ['eof close',     sub ($near, $far) { $far->finish }],
        on_drain => [
            'drain close',
            sub ($near, $far) {
                $far->clog;
                $far->turn_until(sub { $far->collect; $near->is_closed });
            }
        ],
        on_error => [
            'error(timeout/now) close',
            sub ($near, $far) { $near->set_deadline(after => 0, operation => 'now') }
        ],
        on_close => ['close', sub ($near, $far) { $near->close }],
    );
    for my $name (sort keys %rows) {
        my ($events, $provoke) = @{ $rows{$name} };
        my ($near,   $far)     = $subject->start(
            tuning => { high_watermark => 0, low_watermark => 0 },
            $name  => sub ($self, @arguments) { $self->$name(@arguments); $self->close },
        );
        $provoke->($near, $far);
        $far->await_event('close');
        $far->settle;
        is $near->events, $events, $name;
    }
};

each_subject 'one object may close another that is ready in the same turn' => sub ($subject) {
    my @objects;
    my $on_data = sub ($self, $bytes) {
        $self->on_data($bytes);
        $_->close for grep { $_ != $self } @objects;
    };
    ($objects[0], my $far)       = $subject->start(on_data => $on_data);
    ($objects[1], my $other_far) = $subject->start(on_data => $on_data, beside => $far);
    $_->send('x') for $far, $other_far;
    $far->settle;
    is_deeply [sort map { $_->events } @objects], ['close', 'data(x)'], 'the closed one gets no input';
};

each_subject 'an exception from on_data leaves the Loop and spends the bytes' => sub ($subject) {
    my ($near, $far) = $subject->start(dying('on_data'));
    $far->send('first');
    is exception(sub { $far->await_event('close') }), $thrown, 'the very exception';
    ok !$far->loop->running, 'the Loop has stopped';
    $far->send('second');
    $far->await_event(data => 2);
    is $near->events, 'data(first) data(second)', 'the object carries on';
};

each_subject 'frames read before an exception need no new input' => sub ($subject) {
    my %rows = (
        on_message  => [0, 'message(a)', 'message(b) message(c)'],
        on_messages => [2, 'batch(a,b)', 'batch(c)'],
    );
    for my $name (sort keys %rows) {
        my ($size, $before, $after) = @{ $rows{$name} };
        my ($near, $far) = $subject->start(LINES, tuning => { message_batch_size => $size }, dying($name));
        $far->send("a\nb\nc\n");
        is exception(sub { $far->await_event('close') }), $thrown, "$name: the exception leaves";
        is $near->events,                                 $before, 'at once';
        $far->loop->poll;
        is $near->events, "$before $after", 'and the next turn delivers the rest';
    }
};

each_subject 'an exception leaves through resume_read' => sub ($subject) {
    my $on_message = sub ($self, $message) {
        $self->on_message($message);
        $self->pause_read if $message eq 'a';
        die $thrown       if $message eq 'b';
    };
    my ($near, $far) = $subject->start(LINES, on_message => $on_message);
    $far->send("a\nb\nc\n");
    $far->await_event('message');
    is exception(sub { $near->resume_read }), $thrown, 'the very exception';
    $far->await_event(message => 3);
    is $near->events, 'message(a) message(b) message(c)', 'nothing is lost or repeated';
};

each_subject 'an exception from on_eof neither causes nor prevents the close' => sub ($subject) {
    for my $ended (0, 1) {
        my ($near, $far) = $subject->start(dying('on_eof'));
        $near->end if $ended;
        $far->finish;
        is exception(sub { $far->await_event('never') }), $thrown, 'the exception leaves';
        $far->settle;
        is $near->events, $ended ? 'eof close' : 'eof', $ended ? 'closes if output is done' : 'stays open';
    }
};

each_subject 'an exception from on_drain leaves the object open' => sub ($subject) {
    my ($near, $far) =
        $subject->start(tuning => { high_watermark => 0, low_watermark => 0 }, dying('on_drain'));
    my $written = $far->clog;
    is exception(sub { $far->expect(1 + length $written) }), $thrown, 'the exception leaves';
    $near->write('!');
    ok $far->expect(1 + length $written) eq "$written!", 'output goes on';
    is $near->state, 'active', 'open';
};

each_subject 'an exception from on_error or on_close does not stop the closing' => sub ($subject) {
    my %ways = (
        'the Loop' => sub ($near, $far) {
            $near->set_deadline(after => 0, operation => 'now');
            $far->await_event('never');
        },
        write => sub ($near, $far) { $near->tune(max_pending_bytes => 1)->write('x' x 2**24) },
    );
    my @rows = (
        ["error\n", on_error => "error\n"],
        ["close\n", on_close => "close\n"],
        ["error\n", on_error => "error\n", on_close => "close\n"],
    );
    for my $way (sort keys %ways) {
        for my $row (@rows) {
            my ($expected, %dies) = @$row;
            my ($near,     $far)  = $subject->start(map { dying($_, $dies{$_}) } keys %dies);
            is exception(sub { $ways{$way}->($near, $far) }), $expected,
                "through $way: @{[ sort keys %dies ]}";
            like $near->events, qr/\Aerror\(\S+\) close\z/, 'both callbacks ran first';
            is $far->near_handles, 'closed', 'the handles are closed';
        }
    }
};

each_subject 'an exception from on_close leaves through close' => sub ($subject) {
    my ($near, $far) = $subject->start(dying('on_close'));
    is exception(sub { $near->close }), $thrown,  'the very exception';
    is $near->state,                    'closed', 'closed regardless';
    is $near->close->events,            'close',  'once';
};

each_subject 'after stop the frames of that read come, and nothing more is read' => ['plain'] =>
    sub ($subject) {
    my $on_message = sub ($self, $message) { $self->on_message($message); $self->loop->stop };
    my ($near, $far) = $subject->start(LINES, tuning => { read_size => 4 }, on_message => $on_message);
    $far->send("a\nb\nc\nd\n");
    $far->loop->run_for(30);
    is $near->events, 'message(a) message(b)', 'the first drive';
    $far->loop->run_for(30);
    is $near->events, 'message(a) message(b) message(c) message(d)', 'the second drive';
    };

each_subject 'a nested turn does not re-enter the input callback' => sub ($subject) {
    my $far;
    my $on_message = sub ($self, $message) {
        $self->on_message($message);
        return if $message ne 'a';
        $far->send("c\n");
        $self->loop->turn(0) for 1 .. 3;
        $self->note('returning');
    };
    (my $near, $far) = $subject->start(LINES, on_message => $on_message);
    $far->send("a\nb\n");
    $far->await_event(message => 3);
    is $near->events, 'message(a) returning message(b) message(c)', 'the rest waits, in order';
};

done_testing;

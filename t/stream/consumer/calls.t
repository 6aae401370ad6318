use v5.36;
use lib 't/lib';

use Errno qw(ECONNRESET);
use Linux::Event::IO::Pipe;
use Linux::Event::IO::Sock::Listener;
use Local::Loop     ();
use Local::Provider qw(consumer_class);
use Local::Sockets  qw(settle);
use Local::Test     qw(exception loop_sleeps refused reset_connection tcp_pair unix_pair wait_for);
use Scalar::Util    qw(weaken);
use Test::More;

my ($CONTINUE, $PAUSE, $CLOSE, $ERROR) = 0 .. 3;
my $STREAM = 'Linux::Event::IO::Sock::Stream';
my $loop;

# An object of the class that has been sent the bytes, and its peer. The script is Local::Provider's.
sub fed ($class, $bytes, %script) {
    my ($near, $far) = unix_pair();
    syswrite $far, $bytes;
    return ($class->new(loop => $loop = Linux::Event::Loop->new, fh => $near, data => \%script), $far);
}

sub events ($stream) {
    settle $loop;
    return join ' ', splice @{ $stream->{events} };
}

subtest 'frames, a flush for each burst, and the ending' => sub {
    my @kept;
    my ($stream, $far) = fed(consumer_class(flags => 'flush', size => 72),
        "a\nb\nc", message => sub ($, $frame) { push @kept, $frame; $CONTINUE });
    is events($stream), 'create message(a) message(b) flush', 'with a table of 72 bytes';
    is_deeply [map { $$_ } @kept],                                   [qw(a b)], 'a frame may be kept';
    is_deeply [map { $stream->host($_) } qw(struct_size is_closed)], [64, 0],   'the host table';
    shutdown $far, 1;
    is events($stream),         'event(1) eof',  'EOF';
    is $stream->host('resume'), 0,               'nothing flows after it';
    is events($stream->close),  'close destroy', 'there is only one event';
};

subtest 'raw input is offered again after progress, or else when more arrives' => sub {
    my $take_two = sub ($, $bytes) { ($CONTINUE, length $bytes >= 2 ? 2 : 0) };
    my ($stream, $far) =
        fed(consumer_class(flags => 'raw', tuning => { max_buffer => 8 }), 'abc', input => $take_two);
    is events($stream), 'create input(abc) input(c)', 'at once';
    loop_sleeps $loop;
    syswrite $far, 'd';
    is events($stream), 'input(cd)', 'contiguous';
    $stream->data->{input} = sub (@) { ($CONTINUE, 0) };
    syswrite $far, '12345678';
    is events($stream), 'input(12345678) event(3) error(framing/frame) close destroy',
        'a rest that reaches max_buffer';
    like $stream->{why}[1], qr/max_buffer/, 'with the reason';
};

subtest 'each ending has its event' => sub {
    my %ending = (
        close      => 'event(4) close destroy',
        detach     => 'event(5) destroy',
        close_read => 'event(6)',
    );
    for my $method (sort keys %ending) {
        my ($stream, $far) = fed(consumer_class(), '');
        $stream->$method;
        is $stream->events, "create $ending{$method}", $method;
    }
    my ($near, $far) = tcp_pair();
    my $stream = consumer_class()->new(loop => $loop, fh => $near);
    reset_connection $far;
    wait_for $loop, sub { $stream->is_closed };
    like events($stream), qr{\Acreate event\(2\) error\(io/\w+\) close destroy\z}, 'a read error';
    is $stream->{why}[0], ECONNRESET, 'with its errno';

    ($stream, $far) = fed(consumer_class(), '');
    $stream->set_deadline(after => 0, operation => 'late');
    is events($stream), 'create error(timeout/late) event(4) close destroy', 'any other failure';
};

subtest 'statuses' => sub {
    my $overriding = consumer_class(
        methods => { close => sub ($self) { $self->note('override'); $STREAM->can('close')->($self) } });
    my ($stream, $far) = fed($overriding, "a\nb\n", message => sub (@) { $CLOSE });
    is events($stream), 'create message(a) override event(4) close destroy', 'CLOSE calls the method';

    ($stream, $far) = fed(consumer_class(), "a\nb\nc\n",
        message => sub ($, $frame) { $$frame eq 'a' ? $PAUSE : $CONTINUE });
    is events($stream), 'create message(a)', 'PAUSE';
    is_deeply [$stream->host('resume'), $stream->events], [1, 'message(b) message(c)'],
        'resume delivers before it returns';

    for my $case ([$ERROR => 'probe reported an error'], [4 => 'invalid status'], [-1 => 'invalid status']) {
        ($stream, $far) = fed(consumer_class(flags => 'flush'),
            "a\nb\n", message => sub ($, $frame) { $$frame eq 'a' ? $case->[0] : $CONTINUE });
        refused sub { $loop->poll }, $case->[1];
        is events($stream), 'create message(a) message(b) flush', 'the object stays usable';
    }
    ($stream, $far) = fed(consumer_class(), "a\n", message => sub ($self, $) { $self->close; $ERROR });
    refused sub { $loop->poll }, 'reported an error', 'even after a close';
    ($stream, $far) = fed(consumer_class(flags => 'raw'), 'a', input => sub (@) { ($CONTINUE, 2) });
    refused sub { $loop->poll }, 'more bytes than it was given';
};

subtest 'the two pauses are separate, and only flush lifts one by itself' => sub {
    my ($stream, $far) = fed(consumer_class(flags => 'paused'), "a\n");
    is events($stream), 'create', 'START_PAUSED';
    is_deeply [$stream->pause_read->host('resume'), events($stream)], [0, ''], 'resume is not resume_read';
    is_deeply [$stream->host('pause'),  events($stream->resume_read)], [1, ''], 'nor the other way round';
    is_deeply [$stream->host('resume'), events($stream)],              [1, 'message(a)'], 'both are needed';

    ($stream, $far) = fed(consumer_class(flags => 'flush'), "a\nb\n", message => sub (@) { $PAUSE });
    is events($stream), 'create message(a) flush message(b) flush', 'CONTINUE from flush';
};

subtest 'from inside input' => sub {
    my $class = consumer_class(flags => 'raw flush');
    my ($stream, $far) =
        fed($class, 'ab', input => sub ($self, $) { $self->close; $self->note('back'); ($CONTINUE, 1) });
    is events($stream), 'create input(ab) flush event(4) close back destroy',
        'a close: destroy waits for the call';

    my $deaths = 0;
    ($stream, $far) = fed($class, 'ab', input => sub (@) { die "broken\n" if !$deaths++; ($CONTINUE, 3) });
    is exception(sub { $loop->poll }), "broken\n", 'a die leaves the driver';
    syswrite $far, 'c';
    is events($stream), 'create input(ab) input(abc) flush', 'cancels the flush, and loses nothing';

    ($stream, $far) = fed($class, 'ab',
        input => sub (@) { syswrite $far, 'c' x 70_000; $loop->turn(0); undef $stream; ($CLOSE, 2) });
    is exception(sub { $loop->poll }), undef, 'a nested turn leaves the bytes in place';
};

subtest 'a retain puts off destroy' => sub {
    my ($stream, $far) = fed(consumer_class(), '');
    refused sub { $stream->host('release') }, 'unbalanced';
    is_deeply [map { $stream->host('retain') } 1, 2], [1, 1], 'it is counted';
    $stream->close->host('release');
    is_deeply [events($stream), map { $stream->host($_) } qw(is_closed retain pause)],
        ['create event(4) close', 1, 0, 0], 'meanwhile';
    $stream->host('release');
    is events($stream), 'destroy', 'until the last release';

    ($stream, $far) =
        fed(consumer_class(), "a\nb\n", message => sub ($, $frame) { $$frame eq 'a' ? $PAUSE : $CLOSE });
    events($stream);
    is_deeply [$stream->host('resume'), $stream->events], [0, 'message(b) event(4) close'],
        'so does a close inside resume';
    like events($stream), qr/close destroy\z/, 'until the Loop has control';
};

subtest 'transitions' => sub {
    my ($raw, $plain) = (
        consumer_class(flags => 'raw flush'),
        Local::Recorder::subclass($STREAM, methods => { c_flush => sub ($self) { $self->note('flush') } })
    );
    my $changing_to = sub ($target) {
        return sub ($self, $) {
            delete $self->data->{input};
            Local::Provider::host(my $old = $self->{id}, 'retain');
            $self->transition_to($target)
                ->note(waiting => join '', map { Local::Provider::host($old, $_) } qw(resume pause retain));
            Local::Provider::host($old, 'release');
            return ($CONTINUE, 2);
        };
    };
    my ($stream, $far) = fed($raw, "abcd\n", input => $changing_to->($plain));
    is events($stream), "create input(abcd\n) waiting(000) flush destroy data(cd\n)",
        'to none, from inside input';
    refused sub { $stream->transition_to($raw) }, 'without a native consumer';

    ($stream, $far) = fed($raw, "abcd\n", input => $changing_to->(consumer_class()));
    is events($stream), "create input(abcd\n) create waiting(000) flush destroy message(cd)", 'to another';
    is events($stream->transition_to(Local::Recorder::subclass(ref $stream, bare => 1))), '',
        'to the same table';
    syswrite $far, "e\n";
    is events($stream->transition_to(consumer_class(flags => 'paused'))), 'create destroy',
        'to one that starts paused';

    my ($class, $id) = (ref $stream, $stream->{id});
    for my $case (['failed to create context', sub (@) { 0 }],
        ['release is not allowed', sub ($self) { $self->host(release => $id) }])
    {
        $stream->data->{create} = $case->[1];
        refused sub { $stream->transition_to($raw) }, $case->[0];
    }
    is_deeply [ref $stream, $stream->host(resume => $id), events($stream)],
        [$class, 1, 'create create message(e)'], 'change nothing';

    delete $stream->data->{create};
    $stream->host(retain => $id);
    $stream->transition_to($raw)->close->host(release => $id);
    is events($stream), 'create event(4) close destroy destroy',
        'a successor that never starts is destroyed too';
};

subtest 'accepted and connected Streams' => sub {
    my $class = consumer_class(
        flags   => 'raw',
        methods => { on_ready => sub ($self) { $self->note('ready'); $self->write('hi') } }
    );
    my $listener = Linux::Event::IO::Sock::Listener->new(
        loop   => $loop,
        host   => '127.0.0.1',
        port   => 0,
        stream => { class => $class }
    );
    my $client = $class->connect(loop => $loop, host => '127.0.0.1', port => $listener->port);
    is $client->events, '', 'no context before there is a descriptor';
    wait_for $loop, sub {
        2 == grep { $_->count('input') } $client, $listener->connections;
    };
    is $_->events, 'create ready input(hi)', 'on_ready precedes input' for $client, $listener->connections;
};

subtest 'contexts end with their objects' => sub {
    undef $loop;
    my ($stream, $far) = fed(consumer_class(), '');
    my $before = $Local::Provider::DESTROYED;
    undef $loop;
    is $stream->events, 'create destroy', 'with the Loop, and no event';
    my ($near, $peer) = unix_pair();
    weaken(my $unattached = consumer_class()->new(fh => $near));
    is_deeply [$unattached, $Local::Provider::DESTROYED - $before], [undef, 2], 'or with the last reference';
    refused sub {
        fed(consumer_class(), '', create => sub (@) { 0 });
    }, 'failed to create context';
};

subtest 'a bad table or class is refused at its first use' => sub {
    refused sub { fed(consumer_class($_->@[1 .. $#$_]), '') },
        $_->[0]
        for (
        ['ABI version mismatch',     declared => 2],
        ['incompatible ABI version', abi      => 2],
        ['smaller than ABI v1',      size     => 56],
        ['unsupported flags',        flags    => 'unknown'],
        (map { ['incomplete',                missing => $_] } qw(name create message event destroy)),
        (map { ['without a flush function',  flags   => 'flush', @$_] } [size => 64], [missing => 'flush']),
        (map { ['without an input function', flags   => 'raw',   @$_] } [size => 72], [missing => 'input']),
        ['unframed',                          flags   => 'raw', framer  => ['Line']],
        ['read_batch_bytes',                  flags   => 'raw', tuning  => { read_batch_bytes => 1 }],
        ['on_data',                           flags   => 'raw', methods => { on_data          => sub { } }],
        ['requires a built-in native framer', framer  => undef],
        ['cannot be combined with',           methods => { on_message         => sub { } }],
        ['cannot be combined with',           tuning  => { message_batch_size => 1 }],
        );
    pipe my $reader, my $writer or die "pipe: $!";
    refused sub { consumer_class(base => 'Linux::Event::IO::Pipe')->new(write_fh => $writer) },
        'requires a readable side';
};

done_testing;

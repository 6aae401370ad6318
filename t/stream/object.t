#!perl
use v5.36;

use lib 't/lib';
use Test::More;

use Config;
use Scalar::Util qw(reftype weaken);
use Symbol       qw(qualify_to_ref);

use Local::Subjects qw(LINES each_subject);
use Local::Test     qw(exception in_child);

# A callback that holds a value of its own, and a weak reference that shows whether it still does.
sub watched_callback () {
    my $held = [];
    weaken(my $weak = $held);
    return (sub (@) { scalar @$held }, sub { defined $weak });
}

each_subject "the object is a hash whose keys are the program's" => sub ($subject) {
    my ($near, $far) = $subject->start(class => $subject->base, on_data => sub (@) { });
    is reftype $near, 'HASH', 'a hash';
    is_deeply [keys %$near], [], 'with no keys';

    %$near = map { $_ => 'mine' } qw(data loop fh state on_data);
    $near->write('still works');
    is $far->expect(11), 'still works', 'ordinary names do no harm';
    $near->transition_to($subject->class);
    $near->close;
    is_deeply [@$near{qw(data loop fh state on_data)}], [('mine') x 5], 'and outlast transition and close';
};

each_subject 'an override of new can add options and keys' => sub ($subject) {
    my $new = sub ($class, %options) {
        my $name = delete $options{name};
        my $self = $subject->base->can('new')->($class, %options);
        $self->{name} = $name;
        return $self;
    };
    my ($near, $far) = $subject->start(methods => { new => $new }, name => 'alice');
    $far->send('x');
    is $far->await_input(1), 'x',     'the object works';
    is $near->{name},        'alice', 'with its key';
};

each_subject 'closing by itself calls neither close nor data' => sub ($subject) {
    my %ways = (
        'both directions done' => sub ($near, $far) { $near->end; $far->finish },
        'a timeout'            => sub ($near, $far) { $near->set_deadline(after => 0, operation => 'now') },
        'an error' => sub ($near, $far) { $near->tune(max_pending_bytes => 1)->write('x' x 2**24) },
    );
    for my $way (sort keys %ways) {
        my @called;
        my %methods = map {
            my $name = $_;
            ($name => sub (@) { push @called, $name })
        } qw(close data abort is_open ping truncated_bytes pipe_to unpipe);
        my ($near, $far) = $subject->start(methods => \%methods, data => 1);
        $ways{$way}->($near, $far);
        $far->await_event('close');
        is "@called",          '',       "$way: no override ran";
        is $far->near_handles, 'closed', "$way: the handles are closed";
    }
};

each_subject 'send and end go through an override of write' => sub ($subject) {
    my @seen;
    my $write = sub ($self, $bytes) {
        push @seen, $bytes;
        $subject->base->can('write')->($self, uc $bytes);
        return 'from the override';
    };
    my ($near, $far) = $subject->start(LINES, methods => { write => $write });
    is $near->send('one'), 'from the override', 'send returns what write does';
    $near->end('two');
    is_deeply \@seen, ["one\n", 'two'], 'write saw both';
    is $far->expect(7), "ONE\nTWO", 'and decided what was sent';
};

each_subject 'callbacks and tuning are found with can' => sub ($subject) {
    my %virtual = (
        on_data       => sub ($self, $bytes) { $self->note(virtual => $bytes) },
        stream_tuning => sub ($) { read_size => 2 },
    );
    my $can = sub ($class, $name) { $virtual{$name} // $class->UNIVERSAL::can($name) };
    my ($near, $far) = $subject->start(bare => 1, methods => { can => $can });
    $far->send('abcd');
    $far->await_event(virtual => 2);
    is $near->events, 'virtual(ab) virtual(cd)', 'both were used';
};

each_subject 'a class is examined once' => sub ($subject) {
    my $class = $subject->class(methods => { on_eof => undef });
    $subject->make(class => $class);
    local $SIG{__WARN__} = sub ($warning) { warn $warning if $warning !~ /redefined/ };
    my $late = sub ($self, @) { $self->note('late') };
    *{ qualify_to_ref("${class}::$_") } = $late for qw(on_data on_eof);

    my ($near, $far) = $subject->start(class => $class);
    $far->send('x');
    $far->finish;
    $far->turn_until(sub { $near->is_read_eof });
    is $near->events, 'data(x)', 'later definitions go unseen';
};

each_subject 'the Loop holds the object until it is terminal' => sub ($subject) {
    my ($near, $far) = $subject->start(on_data => sub ($self, $bytes) { $self->write(uc $bytes) });
    weaken $near;
    $far->send('echo');
    is $far->expect(4), 'ECHO', 'it works unreferenced';
    $near->set_deadline(after => 0, operation => 'now');
    $far->turn_until(sub { $far->near_handles eq 'closed' });
    is $near, undef, 'and is freed once closed';
};

each_subject 'constructor callbacks go when the object ends; data stays' => sub ($subject) {
    for my $ending ('close', $subject->has('plain') ? 'detach' : ()) {
        for my $name (qw(on_data on_drain on_eof on_error on_close)) {
            my ($callback, $is_held) = watched_callback();
            my ($near,     $far)     = $subject->start($name => $callback, data => ['kept']);
            undef $callback;
            ok $is_held->(), "$name is held while open";
            $near->$ending;
            ok !$is_held->(), "and released by $ending";

            weaken(my $data = $near->data);
            is_deeply $data, ['kept'], 'data is kept';
            undef $near;
            is $data, undef, 'until the object is freed';
        }
    }
};

each_subject 'a failed construction releases its callbacks' => sub ($subject) {
    for my $fault ([bogus => 1], [bare => 1]) {
        my ($callback, $is_held) = watched_callback();
        ok exception(sub { $subject->make(@$fault, on_close => $callback) }), 'refused';
        undef $callback;
        ok !$is_held->(), 'released';
    }
};

each_subject 'an object dropped unattached closes its handles without callbacks' => sub ($subject) {
    my $closes = 0;
    my ($near, $far) = $subject->make(on_close => sub ($) { $closes++ });
    undef $near;
    is $far->near_handles, 'closed', 'closed';
    is $closes,            0,        'no on_close';
};

each_subject 'the end of the Loop ends the object without callbacks' => sub ($subject) {
    my ($near, $far) = $subject->start;
    $far->drop_loop;
    ok $near->is_terminal, 'terminal';
    is $near->loop,        undef,    'with no Loop';
    is $far->near_handles, 'closed', 'the handles are closed';
    is $near->close,       $near,    'close is harmless';
    is $near->events,      '',       'no callback ran';
};

each_subject 'classes work in a new thread, which leaves existing objects alone' => sub ($subject) {
    plan skip_all => 'this perl has no threads' if !$Config{useithreads};
    my @result = in_child(<<~'PERL', $subject->name);
        use threads;
        use Local::Subjects qw(LINES subject);
        my $subject = subject(shift);
        my $class   = $subject->class(LINES);
        sub exchange ($near, $far, $word) {
            $far->send("$word\n");
            $far->await_event('message');
            say $near->events;
        }
        my @parent = $subject->start(class => $class);
        threads->create(sub { exchange($subject->start(class => $class), 'thread') })->join;
        exchange(@parent, 'parent');
        PERL
    is_deeply \@result, [0, "message(thread)\nmessage(parent)\n"], 'both work';
};

subtest 'send goes through an overriding write inside map' => sub {
    @Local::Counted::ISA = 'Linux::Event::IO::Sock::Stream';
    sub Local::Counted::write ($, $bytes) { length $bytes }
    my ($near, $far) = Local::Test::unix_pair();
    my $stream = Local::Counted->new(fh => $near, framer => 'Line', on_message => sub (@) { });
    is_deeply [map { $stream->send($_) } qw(a bb ccc)], [2, 3, 4], 'each result';
};

done_testing;

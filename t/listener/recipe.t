use v5.36;

use Scalar::Util qw(refaddr);
use Test::More;

use lib 't/lib';
use Local::Sockets qw(client_of error_is read_to_eof socket_path);
use Local::Test    qw(wait_for);

use Linux::Event::IO::Sock::Listener;
use Linux::Event::Loop;

my $LISTENER = 'Linux::Event::IO::Sock::Listener';
my $loop     = Linux::Event::Loop->new;

package Shouter {
    use parent -norequire, 'Linux::Event::IO::Sock::Stream';
    use Linux::Event::Framer 'Line';
    sub stream_tuning ($class)       { return (idle_timeout => 100, read_timeout => 200) }
    sub on_ready      ($self)        { $self->send('ready') }
    sub on_message    ($self, $line) { $self->send(uc $line) }
    sub on_eof        ($self)        { $self->end }
}

sub listener ($recipe) { return $LISTENER->new(loop => $loop, unix => socket_path, stream => $recipe) }

sub answer ($listener, $question) {
    my $client = client_of $listener;
    syswrite $client, $question;
    shutdown $client, 1;
    return read_to_eof($loop, $client);
}

sub next_stream ($listener) {
    my %known  = map { refaddr($_) => 1 } $listener->connections;
    my $client = client_of $listener;
    my $stream;
    wait_for $loop, sub {
        ($stream) = grep { !$known{ refaddr $_ } } $listener->connections;
    };
    $stream->{client} = $client;
    return $stream;
}

subtest 'the class supplies the framer and the methods, and callbacks replace them by name' => sub {
    is answer(listener({ class => 'Shouter' }), "one\ntwo\n"), "ready\nONE\nTWO\n", 'methods';
    my $reverse = sub ($stream, $line) { $stream->send(scalar reverse $line) };
    is answer(listener({ class => 'Shouter', on_message => $reverse }), "one\n"), "ready\neno\n",
        'one replaced';
};

subtest 'data is the same value for every Stream' => sub {
    my $shared   = {};
    my $listener = listener({ class => 'Shouter', data => $shared });
    my $first    = next_stream($listener);
    is refaddr $first->data, refaddr $shared, 'not a copy';
    $first->data('replaced');
    is refaddr next_stream($listener)->data, refaddr $shared, 'one Stream cannot change it for the next';
    is $listener->data,                      undef,           'the Listener has a slot of its own';
};

subtest 'tuning lies over the values of the class, for this Listener only' => sub {
    my $timeouts = sub ($stream) { [$stream->idle_timeout, $stream->read_timeout] };
    my $tuned    = listener({ class => 'Shouter', tuning => { idle_timeout => 50 } });
    my $stream   = next_stream($tuned);
    is_deeply $timeouts->($stream), [50, 200], 'key by key';
    is_deeply $timeouts->(next_stream(listener({ class => 'Shouter' }))), [100, 200],
        'not for another Listener';
    is_deeply $timeouts->($stream->tune(idle_timeout => 25)), [25, 200], 'a later tune wins';
    is_deeply $timeouts->(next_stream($tuned)),               [50, 200], 'for that Stream alone';
};

subtest 'tuning takes effect' => sub {
    my $batches = listener({
        class       => 'Shouter',
        tuning      => { message_batch_size => 2, write_coalescing => 'off' },
        on_messages => sub ($stream, $lines) { $stream->send("@$lines") },
    });
    is answer($batches, "a\nb\nc\n"), "ready\na b\nc\n", 'message_batch_size';

    my $stream = next_stream(listener({ class => 'Shouter', tuning => { idle_timeout => 0.05 } }));
    wait_for $loop, sub { $stream->is_closed };
    error_is $stream->last_error, 'timeout/idle', timeout => 0.05;
};

subtest 'the recipe is read once and left as it was' => sub {
    my $echo = sub ($stream, $line) { $stream->send($line) };
    my $original =
        sub { +{ class => 'Shouter', data => 1, tuning => { idle_timeout => 50 }, on_message => $echo } };
    my $listener = listener(my $recipe = $original->());
    is_deeply $recipe, $original->(), 'new does not change the hash';

    $recipe->{tuning}{idle_timeout} = 1;
    @$recipe{qw(class data on_message)} = ('Other', 2, sub (@) { die 'edited' });
    my $stream = next_stream($listener);
    is_deeply [ref $stream, $stream->data, $stream->idle_timeout], ['Shouter', 1, 50], 'edits have no effect';
    is answer($listener, "same\n"), "ready\nsame\n", 'nor on callbacks';
};

done_testing;

#!perl
use v5.36;

use lib 't/lib';
use Test::More;

use Local::Subjects qw(LINES each_subject);
use Local::Test     qw(exception in_child refused);

package Local::Tied {
    sub TIESCALAR ($class, $fetch) { bless { fetch => $fetch, count => 0 }, $class }
    sub FETCH     ($self)          { $self->{count}++; $self->{fetch}->() }
}

package Local::Stringy {
    use overload '""' => sub ($self, @) { $self->() }, fallback => 1;
}

sub upgraded ($text) { utf8::upgrade($text); $text }

each_subject 'input that PerlIO read ahead is delivered first' => ['plain'] => sub ($subject) {
    for my $later ('', "later\n") {
        my $far = $subject->far;
        $far->send("hello\nrest\n");
        is readline($far->near_read), "hello\n", 'the program takes one line';
        $far->send($later) if $later;
        my $near = $far->construct($subject->class(LINES), loop => $far->loop);
        is $near->events, '', 'nothing is delivered inside new';
        $far->await_event(message => $later ? 2 : 1);
        is $near->events, $later ? 'message(rest) message(later)' : 'message(rest)',
            'the object gets the rest';
    }
};

each_subject 'a translating layer that holds input is refused' => ['plain'] => sub ($subject) {
    my $far = $subject->far;
    binmode $far->near_read, ':encoding(UTF-16BE)' or die "binmode: $!";
    $far->send("hello\nrest\n" =~ s/(.)/\0$1/gsr);
    readline $far->near_read;
    refused sub { $far->construct($subject->class) }, qr/layer/, 'refused';
    is readline($far->near_read), "rest\n", 'the input is still there';
};

each_subject 'output that PerlIO holds leaves first' => ['plain'] => sub ($subject) {
    my $far = $subject->far;
    $far->near_write->autoflush(0);
    print { $far->near_write } 'first';
    is $far->received, '', 'it was not flushed';
    $far->construct($subject->class, loop => $far->loop)->end('second');
    is $far->expect(11), 'firstsecond', 'in order';
};

each_subject 'an upgraded string goes out as one byte a character' => sub ($subject) {
    my ($near, $far) = $subject->start(framer => [U32BE => max_frame => 4]);
    my $text = upgraded("caf\xe9");
    $near->$_($text) for qw(send write end);
    is $far->expect(16), "\0\0\0\4" . "caf\xe9" x 3, 'through send, write and end';
    ok utf8::is_utf8($text) && $text eq "caf\xe9", "the caller's scalar is unchanged";
};

each_subject 'lengths and limits count the bytes as sent' => sub ($subject) {
    my ($near, $far) = $subject->start(tuning => { max_pending_bytes => 5004 });
    $far->clog(5000);
    $near->write(upgraded("\xe9" x 4));
    is $near->pending_bytes, 5004, 'queued output';
    $near->transition_to($subject->class(framer => [Fixed => 4], tuning => { max_buffer => 4 }),
        input => upgraded("caf\xe9"));
    is $near->events, "message(caf\xe9)", 'input given back';
};

each_subject 'a character above 255 is refused everywhere' => sub ($subject) {
    my ($near, $far) = $subject->start(LINES);
    refused sub { $near->$_("snow\x{2603}") }, 'must be a scalar byte string' for qw(write send end);
    refused sub {
        $near->send(bless sub { "\x{2603}" }, 'Local::Stringy');
    }, 'must be a scalar byte string';
    $near->write('ok');
    is $far->expect(2), 'ok', 'and nothing of it is sent';
};

each_subject 'a magical argument is fetched once' => sub ($subject) {
    my %expected = (write => 'value', send => "value\n", end => 'value');
    for my $method (sort keys %expected) {
        my ($near, $far) = $subject->start(LINES);
        my $tied = tie my $scalar, 'Local::Tied', sub { 'value' };
        $near->$method($scalar);
        is $tied->{count},                          1,                  "$method: one FETCH";
        is $far->expect(length $expected{$method}), $expected{$method}, 'its value';

        ($near, $far) = $subject->start(LINES);
        $near->$method($1) if 'a value here' =~ /(v\w+)/;
        is $far->expect(length $expected{$method}), $expected{$method}, "$method: a capture variable";
    }
};

each_subject 'fetching an argument may use, close or free the object' => sub ($subject) {
    for my $method (qw(write send)) {
        my ($near, $far) = $subject->start(LINES);
        tie my $writing, 'Local::Tied', sub { $near->write('inner '); 'outer' };
        $near->$method($writing);
        like $far->expect(11), qr/\Ainner outer/, "$method: a nested write goes first";

        tie my $closing, 'Local::Tied', sub { $near->close; undef $near; 'x' };
        refused sub { $near->$method($closing) }, 'stream is closed';
    }

    my ($near, $far) = $subject->start(LINES);
    refused sub {
        $near->send(bless sub { $near->close; 'x' }, 'Local::Stringy');
    }, 'stream is closed';
};

each_subject 'a callback may assign to its arguments' => sub ($subject) {
    my @seen;
    my ($near, $far) = $subject->start(LINES, on_message => sub { push @seen, "@_"; @_[0, 1] = () });
    $far->send("a\nb\n");
    $far->turn_until(sub { @seen == 2 });
    is_deeply \@seen, ["$near a", "$near b"], 'the next call is unharmed';
};

each_subject 'loop control cannot jump out of a callback' => sub ($subject) {
    local $SIG{__WARN__} = sub ($warning) { warn $warning if $warning !~ /\AExiting/ };
    my ($near, $far) = $subject->start(
        LINES,
        on_message => sub ($self, $message) { $self->on_message($message); last if $message eq 'a' },
        on_close   => sub ($) { last },
    );
    $far->send("a\nb\n");
    like exception(sub { $far->loop->poll for 1 }), qr/Can't "last"/, 'from the Loop';
    $far->await_event(message => 2);
    like exception(sub { $near->close for 1 }), qr/Can't "last"/, 'from a method';
    is $near->events, 'message(a) message(b)', 'no input was lost';
};

each_subject "the caller's globals are left alone" => sub ($subject) {
    my ($class, $target, $far) = ($subject->class, $subject->class(LINES), $subject->far);
    local ($@, $?) = ('mine', 3);
    for ('constant') {
        my $near = $far->construct($class, loop => $far->loop);
        $near->pause_read->resume_read->tune(read_size => 9)->transition_to($target, input => "a\n")
            ->send('x');
        $near->end->close;
        undef $near;
        is_deeply [$@, $?, $_], ['mine', 3, 'constant'], '$@, $? and $_';
    }
};

done_testing;

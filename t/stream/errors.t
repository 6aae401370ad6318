#!perl
use v5.36;

use lib 't/lib';
use Scalar::Util qw(refaddr);
use Test::More;

use Errno qw(ECONNRESET EPIPE);
use IO::Select;

use Local::Subjects qw(LINES each_subject);
use Local::Test     qw(exception);

my @STRICT_LINES = (framer => [Delimiter => "\n", max_frame => 3], tuning => { max_pending_bytes => 6000 });

my %CAUSES = (
    'framing/frame'      => sub ($near, $far) { $far->send("too long\n") },
    'timeout/late'       => sub ($near, $far) { $near->set_deadline(after => 0, operation => 'late') },
    'output_limit/write' => sub ($near, $far) { $near->write('x' x 2**24) },
);

sub provoke ($cause, $near, $far) {
    $CAUSES{$cause}->($near, $far);
    return $far->turn_until(sub { $near->is_closed });
}

each_subject 'last_error, then on_error while open, then on_close' => sub ($subject) {
    for my $cause (sort keys %CAUSES) {
        my ($far, $given, @seen);
        my $on_error = sub ($self, $error) {
            ($given, @seen) =
                ($error, refaddr($self->last_error) == refaddr($error), $self->state, $far->near_handles);
            $self->on_error($error);
        };
        (my $near, $far) = $subject->start(@STRICT_LINES, on_error => $on_error);
        provoke($cause, $near, $far);
        $far->settle;
        is $near->events, "error($cause) close", $cause;
        isa_ok $given, 'Linux::Event::Error';
        is_deeply \@seen, [1, 'active', 'open'], 'what on_error saw';
        is refaddr($near->last_error), refaddr($given), 'last_error stays';
        is $given->fatal,              0,               'fatal is 0';
    }
};

each_subject 'without on_error the object warns, and closes' => sub ($subject) {
    for my $cause (sort keys %CAUSES) {
        my @warnings;
        local $SIG{__WARN__} = sub ($warning) { push @warnings, $warning };
        my ($near, $far) = $subject->start(@STRICT_LINES, methods => { on_error => undef });
        is exception(sub { provoke($cause, $near, $far) }), undef, "$cause: nothing is thrown";
        is scalar(grep { index($_, $near->last_error) >= 0 } @warnings), $cause =~ /\Atimeout/ ? 0 : 1,
            'one warning has the Error, unless the program set that timeout';
        is join('/', map { $near->last_error->$_ } qw(type operation)), $cause, 'last_error tells';
    }
};

each_subject 'good frames precede a framing error, and nothing follows it' => sub ($subject) {
    my @rows = (
        ['max_frame=3',  "a\nb\ntoo long\nc\n", @STRICT_LINES],
        ['max_buffer=8', "a\nb\n123456789",     LINES, tuning => { max_buffer => 8 }],
    );
    for my $row (@rows) {
        my ($phrase, $input, @spec) = @$row;
        my ($near, $far) = $subject->start(@spec);
        $far->send($input);
        $far->finish if $subject->has('tail');
        $far->await_event('close');
        is $near->events, 'message(a) message(b) error(framing/frame) close', 'in order';
        like $near->last_error->message, qr/$phrase/, $phrase;
    }
};

each_subject 'a framing error waits behind paused frames' => sub ($subject) {
    my $on_message =
        sub ($self, $message) { $self->on_message($message); $self->pause_read if $message eq 'a' };
    my ($near, $far) = $subject->start(@STRICT_LINES, on_message => $on_message);
    $far->send("a\nb\ntoo long\n");
    $far->settle;
    is $near->events, 'message(a)', 'paused';
    $near->resume_read;
    $far->await_event('close');
    is $near->events, 'message(a) message(b) error(framing/frame) close', 'resumed';
};

each_subject 'on_error can write a parting message' => sub ($subject) {
    for my $mode (qw(replies turn off)) {
        for my $cause (qw(framing/frame timeout/late)) {
            my ($near, $far) =
                $subject->start(@STRICT_LINES, on_error => sub ($self, $) { $self->send('bye') });
            provoke($cause, $near->tune(write_coalescing => $mode), $far);
            is $far->expect(4), "bye\n", "$cause, coalescing $mode";
        }
    }
};

each_subject 'a second error inside on_error is ignored' => sub ($subject) {
    my $on_error = sub ($self, $error) { $self->on_error($error); $self->write('x' x 2**24) };
    for my $cause (sort keys %CAUSES) {
        my ($near, $far) = $subject->start(@STRICT_LINES, on_error => $on_error);
        provoke($cause, $near, $far);
        is $near->events, "error($cause) close", $cause;
        like $cause, qr{\A${\ $near->last_error->type}/}, 'last_error is the first';
    }
};

each_subject 'a write to a reader that has gone fails inside the call' => ['plain', '!reset'] =>
    sub ($subject) {
    my ($near, $far) = $subject->start;
    $far->stop_reading;
    is $near->write('x'), 0,                       'returns 0';
    is $near->events,     'error(io/write) close', 'after both callbacks';
    my $error = $near->last_error;
    is $error->errno, ($subject->write_errors)[0], 'errno';
    is $error->message, do { local $! = $error->errno; "$!" }, "the system's text";
    };

each_subject 'a reader that goes while output is queued is an error' => ['plain'] => sub ($subject) {
    my ($near, $far) = $subject->start(on_eof => sub ($) { });
    $far->clog;
    $far->stop_reading;
    $far->await_event('close');
    like $near->events, qr{\Aerror\(io/(?:write|socket|read)\) close\z}, 'one error';
    ok grep({ $_ == $near->last_error->errno } $subject->write_errors), 'errno' or diag $near->last_error;
};

each_subject 'the loss of a separate write handle is reported with nothing queued' => ['split'] =>
    sub ($subject) {
    for my $paused (0, 1) {
        my ($near, $far) = $subject->start;
        $near->pause_read if $paused;
        $far->settle;
        $far->stop_reading;
        $far->await_event('close');
        is $near->events,            'error(io/write) close', 'an error';
        is $near->last_error->errno, EPIPE,                   'EPIPE';
        is $far->near_handles,       'closed',                'the whole object closed';
    }
    };

each_subject 'a reset is reported, also while paused and after EOF' => ['reset', 'plain'] => sub ($subject) {
    my %rows = (
        reading     => [qr{\Aerror\(io/(?:socket|read)\) close\z}, sub (@) { }],
        paused      => [qr{\Aerror\(io/socket\) close\z},          sub ($near, $far) { $near->pause_read }],
        'after EOF' => [
            qr{\Aeof error\(io/socket\) close\z},
            sub ($near, $far) { $far->finish; $far->await_event('eof') }
        ],
    );
    for my $name (sort keys %rows) {
        my ($events, $prepare) = @{ $rows{$name} };
        my ($near,   $far)     = $subject->start;
        $prepare->($near, $far);
        $far->settle;
        $far->reset;
        $far->await_event('close');
        like $near->events, $events, $name;

        # Linux reports a reset that follows the peer's FIN as EPIPE.
        is $near->last_error->errno, $name eq 'after EOF' ? EPIPE : ECONNRESET, 'errno';
    }
};

each_subject 'a half-close that fails is an error' => ['reset', 'plain'] => sub ($subject) {
    my %operations = (end => 'shutdown', close_read => 'shutdown_read', close_write => 'shutdown_write');
    for my $method (sort keys %operations) {
        my ($near, $far) = $subject->start;
        $far->reset;
        IO::Select->new($far->near_read)->can_read(30);
        is $near->$method->events, "error(io/$operations{$method}) close", $method;
        ok $near->last_error->errno, 'with an errno';
    }
};

done_testing;

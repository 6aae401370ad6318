#!perl
use v5.36;

use lib 't/lib';
use Test::More;

use File::Temp ();

use Local::Subjects qw(LINES each_subject);
use Local::Test     qw(exception in_child);

sub coalescing ($mode, %tuning) { (LINES, tuning => { write_coalescing => $mode, %tuning }) }

# Runs $action as the callback for the first of two frames of one read, when output can be held.
sub before_another_frame ($subject, $action, @options) {
    my $far;
    my $on_message = sub ($self, $message) { $action->($self, $far) if $message eq 'first' };
    (my $near, $far) = $subject->start(LINES, @options, on_message => $on_message);
    $far->send("first\nsecond\n");
    $far->loop->poll;
    return ($near, $far);
}

each_subject 'by default, replies wait for the last frame of the read' => ['direct'] => sub ($subject) {
    my ($far, @on_the_wire);
    my $on_message = sub ($self, $message) { push @on_the_wire, $far->received; $self->send(uc $message) };
    (my $near, $far) = $subject->start(LINES, on_message => $on_message);
    $far->send("a\nb\nc\nunfinished");
    $far->loop->poll;
    is_deeply \@on_the_wire, ['', '', ''], 'held meanwhile';
    is $far->arrives(6), "A\nB\nC\n", 'and sent in that turn';
};

each_subject 'by default, no other output waits' => ['direct'] => sub ($subject) {
    for my $row ([on_message => "a\nunfinished", LINES], [on_data => 'ab', tuning => { read_size => 1 }]) {
        my ($name, $input, @spec) = @$row;
        my ($far, $seen);
        my $reply = sub ($self, $) { $self->write('x'); $seen //= $far->arrives(1) };
        (my $near, $far) = $subject->start(@spec, $name => $reply);
        $far->send($input);
        $far->loop->poll;
        is $seen, 'x', "$name with no frame waiting";
    }

    my $seen;
    my ($near, $far) = $subject->start(LINES);
    $far->loop->defer(sub { $near->write('x'); $seen = $far->arrives(1) });
    $far->loop->poll;
    is $seen, 'x', 'another kind of callback';

    my ($source, $source_far) = $subject->start(
        LINES,
        beside     => $far,
        on_message => sub ($, $message) { $near->write('y'); $seen = $far->arrives(2) if $message eq 'a' },
    );
    $source_far->send("a\nb\n");
    $far->loop->poll;
    is $seen, 'xy', "another object's message callback";
};

each_subject 'off holds nothing' => ['direct'] => sub ($subject) {
    my $seen;
    my $reply = sub ($self, $far) { $self->write('x'); $seen = $far->arrives(1) };
    before_another_frame($subject, $reply, coalescing('off'));
    is $seen, 'x', 'from stream_tuning';

    undef $seen;
    before_another_frame($subject,
        sub ($self, $far) { $reply->($self->tune(write_coalescing => 'off'), $far) });
    is $seen, 'x', 'from tune';
};

each_subject 'turn holds any write until the turn ends' => ['direct'] => sub ($subject) {
    my ($near, $far) = $subject->start(coalescing('turn'));
    my @on_the_wire;
    for my $word (qw(a b)) {
        $far->loop->defer(sub { $near->send($word); push @on_the_wire, $far->received });
    }
    $far->loop->poll;
    is_deeply \@on_the_wire, ['', ''], 'held across callbacks';
    is $far->arrives(4), "a\nb\n", 'sent before the driver returns';
    $near->send('c');
    is $far->arrives(6), "a\nb\nc\n", 'outside a turn nothing waits';
};

for my $mode (qw(replies turn)) {
    each_subject "$mode: held output leaves at 64 KiB" => ['direct'] => sub ($subject) {
        my @lengths;
        my $action = sub ($self, $far) {
            $self->write('a' x 65_535);
            push @lengths, length $far->received;
            $self->write('b');
            push @lengths, length $far->arrives(1);
        };
        my ($near, $far) = before_another_frame($subject, $action, coalescing($mode));
        is $lengths[0], 0, 'not before';
        cmp_ok $lengths[1], '>', 0, 'but then';
        ok $far->expect(65_536) eq 'a' x 65_535 . 'b', 'in order';
    };

    each_subject "$mode: held output leaves before it could be missed" => ['direct'] => sub ($subject) {
        my $other = $subject->class(LINES);
        my $file  = File::Temp->new;
        syswrite $file, '+file' or die "$file: $!";
        my @keep;
        my %triggers = (
            (map { $_ => $_ } qw(close end pause_read pending_bytes fh write_fh write_fd)),
            (map { $_ => $_ } $subject->has('plain') ? qw(detach close_write) : ()),
            tune            => sub ($self) { $self->tune(read_size => 100) },
            transition_to   => sub ($self) { $self->transition_to($other) },
            'a nested turn' => sub ($self) { $self->loop->turn(0) },
            pipe_to         => sub ($self) {
                @keep = $subject->make;
                $self->pipe_to($self->loop->add($keep[0]));
            },
            $subject->has('socket')
                && $subject->has('plain') ? (sendfile => sub ($self) { $self->sendfile($file) }) : (),
        );
        for my $name (sort keys %triggers) {
            my ($trigger, $before, $after) = $triggers{$name};
            my $action = sub ($self, $far) {
                $self->write('held');
                $before = $far->received;
                $self->$trigger;
                $after = substr $far->arrives(4), 0, 4;
            };
            before_another_frame($subject, $action, coalescing($mode));
            is_deeply [$before, $after], ['', 'held'], $name;
        }
    };

    each_subject "$mode: held bytes reach no watermark and no limit" => ['direct'] => sub ($subject) {
        for my $tuning ([high_watermark => 10, low_watermark => 0], [max_pending_bytes => 10]) {
            my @returned;
            my $action = sub ($self, $) { push @returned, $self->write('12345678') for 1 .. 3 };
            my ($near, $far) = before_another_frame($subject, $action, coalescing($mode, @$tuning));
            is "@returned",       '1 1 1',        "$tuning->[0]: the kernel had room";
            is $far->arrives(24), '12345678' x 3, 'all was sent';
            is $near->events,     '',             'no callback ran';
        }
    };

    each_subject "$mode: held output leaves with the driver" => ['direct'] => sub ($subject) {
        my $stop = sub ($self, $) { $self->write('stop'); $self->loop->stop };
        my (undef, $far) = before_another_frame($subject, $stop, coalescing($mode));
        is $far->arrives(4), 'stop', 'on stop';

        my $die = sub ($self, $its_far) { $far = $its_far; $self->write('die'); die "oops\n" };
        is exception(sub { before_another_frame($subject, $die, coalescing($mode)) }), "oops\n", 'it died';
        is $far->arrives(3),                                                           'die',    'on die';

        my @result = in_child(<<~'PERL', $subject->name, $mode);
            use Local::Subjects qw(LINES subject);
            our ($near, $far) = subject($ARGV[0])->start(
                LINES,
                tuning     => { write_coalescing => $ARGV[1] },
                on_message => sub ($self, $) { $self->write('exit'); exit 7 },
            );
            END { local $? = 0; print $far->arrives(4) }
            $far->send("first\nsecond\n");
            $far->loop->run;
            PERL
        is_deeply \@result, [7 << 8, 'exit'], 'on exit';
    };

    each_subject "$mode: a held write that fails is one error" => sub ($subject) {
        my $action = sub ($self, $far) { $self->write('x'); $far->stop_reading };
        my ($near, $far) = before_another_frame($subject, $action, coalescing($mode), on_eof => sub ($) { });
        $far->await_event('close');
        like $near->events, qr{\Aerror\((?:io|tls)/\w+\) close\z}, 'then the close';
    };
}

done_testing;

#!perl
use v5.36;

use lib 't/lib';
use Test::More;

use Local::Subjects qw(LINES each_subject);

sub batches_of ($size, %tuning) { (LINES, tuning => { message_batch_size => $size, %tuning }) }

each_subject 'read_batch_bytes joins and cuts reads, and never waits' => sub ($subject) {
    for my $read_size (1, 4, 6, 65_536) {
        my ($near, $far) = $subject->start(tuning => { read_batch_bytes => 6, read_size => $read_size });
        $far->send('abcdefghijklmn');
        $far->loop->poll;
        is $near->events, 'data(abcdef) data(ghijkl) data(mn)', "read_size $read_size";
    }
};

each_subject 'a short raw batch comes when the budget ends the turn' => sub ($subject) {
    my ($near, $far) =
        $subject->start(tuning => { read_batch_bytes => 6, read_size => 4, read_budget_bytes => 8 });
    $far->send('abcdefghijkl');
    $far->loop->poll;
    is $near->events, 'data(abcdef) data(gh)', 'all that the turn read';
};

each_subject 'a message batch goes when full and when the turn ends' => sub ($subject) {
    for my $read_size (1, 3, 65_536) {
        my ($near, $far) = $subject->start(batches_of(2, read_size => $read_size));
        $far->send("a\nb\nc\n\ne\nf");
        $far->loop->poll;
        is $near->events, 'batch(a,b) batch(c,) batch(e)', "read_size $read_size";
    }
};

each_subject 'there is no empty batch' => sub ($subject) {
    my ($near, $far) = $subject->start(batches_of(2));
    $far->send('unfinished');
    $far->finish;
    $far->await_event('eof');
    is $near->events, 'eof', 'for an unfinished frame or for EOF';
};

each_subject 'a batch of one is still a new array each time' => sub ($subject) {
    my @kept;
    my ($near, $far) = $subject->start(batches_of(1), on_messages => sub ($, $batch) { push @kept, $batch });
    $far->send("a\nb\nc\n");
    $far->turn_until(sub { @kept == 3 });
    is_deeply \@kept, [['a'], ['b'], ['c']], 'which the program may keep';
};

each_subject 'a batch goes when its payload reaches max_buffer' => sub ($subject) {
    my ($near, $far) = $subject->start(batches_of(100, max_buffer => 8));
    $far->send("aaaa\nbbbb\ncccc\n");
    $far->loop->poll;
    is $near->events, 'batch(aaaa,bbbb) batch(cccc)', 'two batches';
};

each_subject 'a part-filled batch precedes EOF' => ['tail'] => sub ($subject) {
    my @rows = (
        ['batch(a,b) eof',   batches_of(5, read_size => 2)],
        ["data(a\nb\n) eof", tuning => { read_batch_bytes => 9, read_size => 2 }],
    );
    for my $row (@rows) {
        my ($events, @spec) = @$row;
        my ($near,   $far)  = $subject->start(@spec);
        $far->send("a\nb\n");
        $far->finish;
        $far->await_event('eof');
        is $near->events, $events, 'in order';
    }
};

each_subject 'a part-filled batch precedes a framing error' => sub ($subject) {
    my ($near, $far) = $subject->start(batches_of(5), framer => [Delimiter => "\n", max_frame => 3]);
    $far->send("a\nb\ntoo long\nc\n");
    $far->await_event('close');
    is $near->events, 'batch(a,b) error(framing/frame) close', 'in order';
};

each_subject 'pause, close and transition apply from the end of the batch' => sub ($subject) {
    my $raw  = $subject->class;
    my %rows = (
        pause      => [sub ($self) { $self->pause_read },          'batch(a,b)'],
        close      => [sub ($self) { $self->close },               'batch(a,b) close'],
        transition => [sub ($self) { $self->transition_to($raw) }, "batch(a,b) data(c\nd\ne\n)"],
    );
    for my $name (sort keys %rows) {
        my ($action, $events) = @{ $rows{$name} };
        my $on_messages = sub ($self, $batch) { $self->on_messages($batch); $self->$action };
        my ($near, $far) = $subject->start(batches_of(2), on_messages => $on_messages);
        $far->send("a\nb\nc\nd\ne\n");
        $far->settle;
        is $near->events, $events, $name;
        is $near->resume_read->events, 'batch(a,b) batch(c,d)', 'resume_read delivers the next batch'
            if $name eq 'pause';
    }
};

each_subject 'a pause between raw batches loses nothing' => sub ($subject) {
    my $on_data = sub ($self, $bytes) { $self->on_data($bytes); $self->pause_read if $bytes eq 'abcd' };
    my ($near, $far) = $subject->start(tuning => { read_batch_bytes => 4 }, on_data => $on_data);
    $far->send('abcdefghij');
    $far->settle;
    is $near->events, 'data(abcd)', 'paused';
    $near->resume_read;
    $far->await_input(10);
    is $near->events, 'data(abcd) data(efgh) data(ij)', 'resumed';
};

done_testing;

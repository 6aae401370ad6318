#!perl
use v5.36;

use lib 't/lib';
use Test::More;

use Errno      qw(EIO);
use Fcntl      qw(SEEK_CUR SEEK_SET);
use File::Temp ();
use IO::Socket::INET;
use List::Util qw(max);

use Linux::Event::Test::Clock;
use Local::Subjects qw(LINES each_subject pipe_pair subject);
use Local::Test     qw(fd_count refused);

sub each_socket ($promise, $test) { each_subject $promise => ['socket', 'plain'] => $test }

sub file_of ($bytes) {
    my $file = File::Temp->new;
    syswrite($file, $bytes) == length $bytes or die "$file: $!";
    return $file;
}

my $LARGE = join '', map { sprintf "%07d\n", $_ } 1 .. 2**17;

each_socket 'a range of the file is sent, unframed' => sub ($subject) {
    my @rows = (
        ['0123456789'],
        ['3456789', offset => 3],
        ['0123',    length => 4],
        ['789',     offset => 7, length => 3],
        ['',        offset => 10],
        ['',        length => 0],
    );
    my $file = file_of('0123456789');
    for my $row (@rows) {
        my ($expected, @range) = @$row;
        my ($near,     $far)   = $subject->start(LINES);
        sysseek $file, 5, SEEK_SET;
        is $near->sendfile($file, @range), 1, "(@range) returns 1";
        $near->end;
        is $far->expect_eof,            $expected, 'the bytes';
        is sysseek($file, 0, SEEK_CUR), 5,         "the handle's position is untouched";
    }
};

each_socket 'files keep their place among other output' => sub ($subject) {
    for my $clogged (0, 1) {
        my ($near, $far) = $subject->start(LINES);
        my $expected = ($clogged ? $far->clog : '') . "head\n${LARGE}middle${LARGE}tail";
        my $file     = file_of($LARGE);
        $near->send('head');
        $near->sendfile($file);
        $near->write('middle');
        $near->sendfile($file);
        $near->end('tail');
        ok $far->expect_eof eq $expected, $clogged ? 'behind a queue' : 'with no queue';
    }
};

each_socket 'it works before attachment, with the size at the time of the call' => sub ($subject) {
    my ($near, $far) = $subject->make;
    my $file = file_of($LARGE);
    $near->sendfile($file);
    syswrite $file, 'appended later';
    $far->attach($near->end);
    ok $far->expect_eof eq $LARGE, 'the original bytes';
};

each_socket 'the Stream holds its own descriptor for as long as it needs one' => sub ($subject) {
    my %ways = (
        sent =>
            sub ($near, $far) { ok $far->expect(length $LARGE) eq $LARGE, 'the caller may close at once' },
        close_write => sub ($near, $far) { $near->close_write },
    );
    for my $way (sort keys %ways) {
        my ($near, $far) = $subject->start;
        my $before = fd_count();
        my $file   = file_of($LARGE);
        my $path   = $file->filename;
        $near->sendfile($file);
        close $file;
        is fd_count(), $before + 1, 'one duplicate';
        open my $listing, '-|', 'ls', '-l', '/proc/self/fd/' or die "ls: $!";
        unlike join('', readline $listing), qr/\Q$path\E/, 'which a new program does not inherit';
        close $listing;
        $ways{$way}->($near, $far);
        is fd_count(), $before, "released: $way";
    }
};

each_socket 'at most 64 KiB go in the call and in each turn' => sub ($subject) {
    my ($near, $far) = $subject->start;
    my @pending = length $LARGE;
    $near->sendfile(file_of($LARGE));
    $far->turn_until(sub { $far->collect; push @pending, $near->pending_bytes; !$pending[-1] });
    cmp_ok max(map { $pending[$_ - 1] - $pending[$_] } 1 .. $#pending), '<=', 65_536, 'the largest step';
    ok $far->expect(length $LARGE) eq $LARGE, 'and all of it arrives';
};

each_socket 'file bytes count for the watermarks' => sub ($subject) {
    my ($near, $far) = $subject->start(tuning => { high_watermark => 10_000, low_watermark => 0 });
    my $length = 5001 + length $far->clog(5000);
    my $file   = file_of($LARGE);
    is $near->sendfile($file, length => 5000), 1, 'up to the high watermark';
    is $near->sendfile($file, length => 1),    0, 'above it';
    is $near->sendfile($file, length => 0),    1, 'an empty range';
    is $near->pending_bytes, 10_001, 'pending_bytes';
    $far->expect($length);
    is $near->events, 'drain', 'on_drain';
};

each_socket 'the whole range must fit max_pending_bytes' => sub ($subject) {
    my ($near, $far) = $subject->start(tuning => { max_pending_bytes => 10 });
    is $near->sendfile(file_of('0123456789')),  1,                                 'the limit itself';
    is $near->sendfile(file_of('abcdefghijk')), 0,                                 'one byte more';
    is $near->events,                           'error(output_limit/write) close', 'fails inside the call';
    is_deeply [map { $near->last_error->$_ } qw(pending_bytes limit)], [11, 10], 'the figures';
    is $far->expect_eof, '0123456789', 'none of it was sent';
};

each_socket 'a stalled file runs into the write timeout' => sub ($subject) {
    my $clock = Linux::Event::Test::Clock->new;
    my ($near, $far) = $subject->start(write_timeout => 10);
    my $file = File::Temp->new;
    truncate $file, 2**33 or die "truncate: $!";
    $near->sendfile($file);
    cmp_ok $near->pending_bytes, '>', 2**32, 'sizes are not cut to 32 bits';
    $far->await_stall;
    $clock->advance(11);
    $far->await_event('close');
    is $near->events, 'error(timeout/write) close', 'expired';
};

each_socket 'a file that shrinks is an error, and later output is dropped' => sub ($subject) {
    my ($near, $far) = $subject->start;
    my $file = file_of($LARGE);
    $near->sendfile($file);
    $near->write('later');
    truncate $file, 2**17 or die "truncate: $!";
    ok $far->expect_eof eq substr($LARGE, 0, 2**17), 'what is left of it arrives';
    like $near->events, qr{error\(io/write\) close\z}, 'an error';
    is $near->last_error->errno, EIO, 'EIO';
};

each_socket 'a peer that has gone is an error, and no signal' => sub ($subject) {
    my $signals = 0;
    local $SIG{PIPE} = sub ($) { $signals++ };
    for my $when (qw(before after)) {
        my ($near, $far) = $subject->start;
        $far->stop_reading if $when eq 'before';
        $near->sendfile(file_of($LARGE));
        $far->stop_reading if $when eq 'after';
        $far->await_event('close');
        is $near->last_error->type, 'io', "gone $when the call";
    }
    is $signals, 0, 'no SIGPIPE';
};

each_socket 'a bad call is refused and sends nothing' => sub ($subject) {
    my ($near, $far) = $subject->start;
    my ($file, $closed) = map { file_of('0123456789') } 1, 2;
    my ($pipe) = pipe_pair();
    close $closed;
    open my $write_only, '>>', $file->filename or die "$file: $!";
    open my $in_memory,  '<',  \'text'         or die "open: $!";
    open my $device,     '<',  '/dev/zero'     or die "/dev/zero: $!";

    my @rows = (
        (map { ['source must be a regular file', $_] } $pipe, $device),
        (
            map { ['range extends beyond the source file', $file, @$_] } [offset => 11],
            [length => 11],
            [offset => 5, length => 6]
        ),
        (map { ['', $_] } undef, 'a name', $closed, $write_only, $in_memory),
        (map { (['offset', $file, offset => $_], ['length', $file, length => $_]) } -1, 1.5, 'many'),
        ['', $file, offset => ~0, length => 2],
        ['bogus', $file, bogus => 1],
    );
    refused sub { $near->sendfile(@$_[1 .. $#$_]) }, qr/sendfile\(\).*\Q$_->[0]\E/ for @rows;
    refused sub { $near->end->sendfile($file) }, 'sendfile()', 'refused after end';
    is $far->expect_eof, '', 'nothing was sent';
    refused sub { $near->close->sendfile($file) }, 'sendfile()', 'refused after close';
};

subtest 'a connecting Stream refuses what needs its socket' => sub {
    my $listener = IO::Socket::INET->new(LocalAddr => '127.0.0.1', Listen => 1) or die "listen: $@";
    my ($loop, $subject) = (Linux::Event::Loop->new, subject('TCP socket'));
    my $near = $subject->class->connect(loop => $loop, host => '127.0.0.1', port => $listener->sockport);
    refused sub { $near->sendfile(file_of('x')) },         'sendfile()';
    refused sub { $near->detach },                         'not established';
    refused sub { $near->tune(read_size => 1) },           'must be established';
    refused sub { $near->transition_to($subject->class) }, 'transition_to';
};

done_testing;

#!perl
use v5.36;

use lib 't/lib';
use Test::More;

use Local::Subjects qw(LINES each_subject);
use Local::Test     qw(refused);

my @WATERMARKS = (tuning => { high_watermark => 10_000, low_watermark => 6000 });

package Local::Stringy {
    use overload '""' => sub ($self, @) { $$self }, fallback => 1;
}
sub stringy ($text) { bless \$text, 'Local::Stringy' }

each_subject 'write reaches the kernel during the call, unframed' => ['direct'] => sub ($subject) {
    my ($near, $far) = $subject->start(LINES);
    is_deeply [$near->write('now')], [1], 'returns 1';
    is $near->pending_bytes, 0, 'nothing is queued';
    $near->write($_) for 42, 1.5;
    is $far->arrives(8), 'now421.5', 'numbers are stringified';
};

each_subject 'write works unattached, and close keeps what the kernel took' => ['plain'] => sub ($subject) {
    my ($near, $far) = $subject->make;
    $near->write('parting');
    $near->close;
    is $far->arrives(7), 'parting', 'delivered';
};

each_subject 'a queue made before attachment is sent after it' => sub ($subject) {
    my ($near, $far) = $subject->make;
    my $written = $far->clog;
    $far->attach($near);
    ok $far->expect(length $written) eq $written, 'whole';
};

each_subject 'queued output is copied and sent in order' => sub ($subject) {
    srand 2;
    my ($near, $far) = $subject->start;
    my $written = $far->clog;
    for my $serial (1 .. 300) {
        my $chunk = "<$serial>" x (1 + rand($serial % 50 ? 20 : 20_000));
        $written .= $chunk;
        $near->write($chunk);
        $chunk =~ tr/<>/##/;
        if ($serial % 40 == 0) { $far->collect; $far->loop->poll }
    }
    ok $far->expect(length $written) eq $written, 'the same bytes';
    is $near->pending_bytes, 0, 'the queue is empty';
};

each_subject 'write takes only byte strings' => sub ($subject) {
    my ($near, $far) = $subject->start;
    refused sub { $near->write($_) }, 'must be a scalar byte string' for [], \'x', stringy('x'), "ok\x{100}";
    is $near->write($_), 1, 'nothing to write' for undef, '';
    $near->write('0');
    is $far->expect(1), '0', 'a refused call sent nothing';
    is $near->events,   '',  'and ran no callback';
};

each_subject 'the state is checked before the argument' => sub ($subject) {
    my ($near, $far) = $subject->start(LINES);
    $far->clog;
    $near->end;
    refused sub { $near->write($_) }, 'writable side has ended' for 'x', '', undef, [];
    refused sub { $near->send('x') }, 'writable side has ended';
    $near->close;
    refused sub { $near->write($_) }, 'stream is closed' for 'x', '', undef, [];
    refused sub { $near->send('x') }, 'stream is closed';
};

each_subject 'send frames its payload' => sub ($subject) {
    my ($near, $far) = $subject->start(LINES);
    is $near->send($_), 1, 'returns 1' for 'a', undef, '', 7, stringy('object');
    refused sub { $near->send($_) }, 'must be a scalar byte string' for [], bless({}, 'Local::Plain');
    is $far->expect(13), "a\n\n\n7\nobject\n", 'five frames';

    ($near, $far) = $subject->start;
    refused sub { $near->send('x') }, 'requires a framed';
};

each_subject 'blocked starts strictly above the high watermark' => sub ($subject) {
    my ($near, $far) = $subject->start(LINES, @WATERMARKS);
    $far->clog(9999);
    is $near->write('x'), 1, 'at the watermark';
    ok !$near->is_write_blocked, 'not blocked';
    is_deeply [$near->write('x')], [0], 'above it';
    ok $near->is_write_blocked, 'blocked';
    is $near->send('x'),     0,      'send says so too';
    is $near->write($_),     1,      'an empty write does not' for undef, '';
    is $near->pending_bytes, 10_003, 'everything was accepted';
};

each_subject 'the high watermark is 1 MiB and the low one 256 KiB by default' => sub ($subject) {
    my ($near, $far) = $subject->start;
    $far->clog(1_048_575);
    is_deeply [map { $near->write('x') } 1, 2], [1, 0], 'high';
    refused sub { $near->tune(high_watermark => 262_143) }, 'low_watermark must be <= high_watermark';
    is $near->tune(high_watermark => 262_144), $near, 'low';
};

each_subject 'on_drain runs once per blocked period, at the low watermark' => sub ($subject) {
    my @seen;
    my $on_drain = sub ($self) { push @seen, [$self->is_write_blocked, $self->pending_bytes] };
    my ($near, $far) = $subject->start(@WATERMARKS, on_drain => $on_drain);
    my $written = '';
    for my $period (1, 2) {
        $written .= $far->clog(200_000);
        ok $far->expect(length $written) eq $written, 'all is delivered';
        $far->settle;
        is scalar @seen, $period, 'one on_drain';
        ok !$seen[-1][0], 'the flag had cleared';
        cmp_ok $seen[-1][1], '<=', 6000, 'the queue was low';
    }
};

each_subject 'there is no on_drain without a blocked period that ends' => sub ($subject) {
    my ($near, $far) = $subject->start(@WATERMARKS);
    $far->expect(length $far->clog(10_000));
    $far->settle;
    is $near->events, '', 'a queue that never blocked';

    for my $method ('close', $subject->has('plain') ? 'close_write' : ()) {
        ($near, $far) = $subject->start(@WATERMARKS);
        $far->clog(20_000);
        $near->$method;
        $far->settle;
        is $near->count('drain'), 0, "a queue discarded by $method";
        ok !$near->is_write_blocked, 'no longer blocked';
    }
};

each_subject 'a write above max_pending_bytes fails inside the call' => sub ($subject) {
    my ($near, $far) = $subject->start(tuning => { max_pending_bytes => 5010 });
    $far->clog(5000);
    is $near->write('x' x 10), 1,                                 'the limit itself is allowed';
    is $near->write('xyz'),    0,                                 'more returns 0';
    is $near->events,          'error(output_limit/write) close', 'after both callbacks';
    my $error = $near->last_error;
    is_deeply [map { $error->$_ } qw(pending_bytes limit message errno fatal)],
        [5013, 5010, 'pending output would exceed 5010 bytes', undef, 0], 'the error';
};

each_subject 'bytes that the kernel takes at once do not count for the limit' => ['plain'] => sub ($subject) {
    my ($near, $far) = $subject->start(tuning => { max_pending_bytes => 10 });
    is $near->write('a' x 1000),  1, 'a write that fits the kernel';
    is $near->write('b' x 2**24), 0, 'one that does not';
    cmp_ok $near->last_error->pending_bytes, '<', 2**24, 'only its unsent part counted';
    like $far->arrives(1001), qr/\Aa{1000}b/, 'its start is on the wire';
};

done_testing;

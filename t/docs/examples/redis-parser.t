use v5.36;

use Test::More;

use lib 't/lib';
use Local::Await qw(pull_stream require_async);
use Local::Test  qw(refused);
BEGIN { require_async() }

require './examples/redis-client.pl';    ## no critic (RequireBarewordIncludes)

my @REPLIES = (
    ["+OK\r\n",                                      'OK'],
    ["+\r\n",                                        ''],
    ["-ERR no\r\n",                                  { error => 'ERR no' }],
    [":0\r\n",                                       0],
    [":-9223372036854775808\r\n",                    '-9223372036854775808'],
    ["\$4\r\n\r\n\0\xff\r\n",                        "\r\n\0\xff"],
    ["\$0\r\n\r\n",                                  ''],
    ["\$-1\r\n",                                     undef],
    ["*-1\r\n",                                      undef],
    ["*0\r\n",                                       []],
    ["*3\r\n*2\r\n:1\r\n*1\r\n\$-1\r\n*0\r\n-E\r\n", [[1, [undef]], [], { error => 'E' }]],
);

my $loop = Linux::Event::Loop->new;

# A peer that has sent these bytes and left. They arrive in pieces of this size.
sub peer_that_sent ($wire, $size = 100) {
    my ($stream, $far) = pull_stream($loop, tuning => { read_size => $size, read_budget_bytes => $size });
    syswrite $far, $wire;
    return $stream;
}

subtest 'the replies do not depend on how the input is split' => sub {
    my $wire = join '', map { $_->[0] } @REPLIES;
    for my $size (1 .. 9, length $wire) {
        my $redis = peer_that_sent($wire, $size);
        is_deeply [map { read_reply($redis)->get } @REPLIES], [map { $_->[1] } @REPLIES],
            "$size bytes at a time";
    }
};

subtest 'what is not RESP2 is an error' => sub {
    for my $wire ("HTTP/1.1 200 OK\r\n", "\r\n", "\n\r\n", ":one\r\n", "\$-2\r\n", "*x\r\n", "\$1\r\nabc\r\n")
    {
        refused sub { read_reply(peer_that_sent($wire))->get }, 'not a RESP2 reply';
    }
    is read_reply(peer_that_sent($_))->failure->operation, 'truncated', 'half a reply'
        for "+OK\n", "\$5\r\nab";
};

done_testing;

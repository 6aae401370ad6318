use v5.36;

use Test::More;

use lib 't/lib';
use Local::Test qw(refused);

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

subtest 'the replies do not depend on how the input is split' => sub {
    my $wire = join '', map { $_->[0] } @REPLIES;
    for my $size (1 .. 9, length $wire) {
        my $parser = ReplyParser->new;
        is_deeply [map { $parser->feed($_) } unpack "(a$size)*", $wire], [map { $_->[1] } @REPLIES],
            "$size bytes at a time";
    }
};

subtest 'what is not RESP2 is an error' => sub {
    for my $wire ("HTTP/1.1 200 OK\r\n",
        "\r\n", "\n", "+OK\n", ":one\r\n", "\$-2\r\n", "*x\r\n", "\$1\r\nabc\r\n")
    {
        refused sub { ReplyParser->new->feed($wire) }, 'not a RESP2 reply';
    }
};

done_testing;

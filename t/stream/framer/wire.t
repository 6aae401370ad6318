#!perl
use v5.36;

use Socket qw(SHUT_WR);
use Test::More;

use lib 't/lib';
use Local::Framed qw(framed_class);
use Local::Test   qw(read_available refused unix_pair wait_for);

use Linux::Event::Loop;

local $SIG{__WARN__} = sub ($warning) { fail "warning: $warning" };

my $loop = Linux::Event::Loop->new;

my @POSTGRESQL = (LengthField => offset => 1, adjust => -4);
my @MYSQL      = (LengthField => bytes  => 3, endian => 'little', adjust => 1);

# A Stream that records its messages and how it ended, and the other end of its socket.
sub recorder ($class, %tuning) {
    my ($near, $far) = unix_pair();
    my %seen   = (messages => []);
    my $stream = $class->new(
        loop       => $loop,
        fh         => $near,
        on_message => sub ($, $message) { push $seen{messages}->@*, $message },
        on_eof     => sub ($self) { $seen{truncated} = $self->truncated_bytes },
        on_error   => sub ($, $error) { $seen{error} = join ' ', $error->type, $error },
    );
    $stream->tune(%tuning);
    return ($stream, $far, \%seen);
}

# What a Stream makes of these bytes and then EOF. `read_size` decides where they are split.
sub received ($class, $wire, %tuning) {
    my ($stream, $far, $seen) = recorder($class, %tuning);
    syswrite($far, $wire) == length $wire or die "write: $!";
    shutdown $far, SHUT_WR or die "shutdown: $!";
    wait_for $loop, sub { defined $seen->{truncated} || $stream->is_closed };
    $stream->close;
    return $seen;
}

sub sent ($class, @payloads) {
    my ($stream, $far) = recorder($class);
    $stream->send($_) for @payloads;
    $stream->close;
    return read_available($far);
}

sub complete (@messages) { return { messages => \@messages, truncated => 0 } }

sub label (@declaration) { "@declaration" =~ s/([^ -~])/sprintf '\x%02x', ord $1/ger }

sub is_received ($class, $wire, $expected, $name, %tuning) {
    local $Test::Builder::Level = $Test::Builder::Level + 1;
    my @sizes = (1, 2, 3, 65536);
    return is_deeply [map { received($class, $wire, %tuning, read_size => $_) } @sizes],
        [($expected) x @sizes], $name;
}

# A declaration, the frame for "abc", and the frame for an empty payload.
my @FORMATS = (
    [[Delimiter => "\n"],                              "abc\n",       "\n"],
    [[Delimiter => "\r\n\r\n"],                        "abc\r\n\r\n", "\r\n\r\n"],
    [['Line'],                                         "abc\n",       "\n"],
    [[Line => terminator => "\r\n"],                   "abc\r\n",     "\r\n"],
    [['LengthPrefix'],                                 "\0\0\0\3abc", "\0\0\0\0"],
    [[LengthPrefix => bytes => 1],                     "\3abc",       "\0"],
    [[LengthPrefix => bytes => 2],                     "\0\3abc",     "\0\0"],
    [[LengthPrefix => bytes => 2, endian => 'little'], "\3\0abc",     "\0\0"],
    [[LengthPrefix => endian => 'little'],             "\3\0\0\0abc", "\0\0\0\0"],
    [['U32BE'],                                        "\0\0\0\3abc", "\0\0\0\0"],
    [['Netstring'],                                    '3:abc,',      '0:,'],
    [['Varint'],                                       "\3abc",       "\0"],
    [['DecimalLength'],                                '3 abc',       '0 '],
    [[DecimalLength => separator => "\0"],             "3\0abc",      "0\0"],
);

for my $row (@FORMATS) {
    my ($declaration, $frame, $empty) = @$row;
    subtest label(@$declaration) => sub {
        my $class = framed_class(@$declaration, max_frame => 3);
        is sent($class, 'abc', '', undef), "$frame$empty$empty", 'send';
        is_received $class, "$frame$empty$frame", complete('abc', '', 'abc'), 'receive';
        is_received $class, $frame x 20, complete(('abc') x 20), 'max_buffer limits a frame, not a burst',
            max_buffer => length $frame;
        is_received $class, $frame . substr($frame, 0, $_), { messages => ['abc'], truncated => $_ },
            "EOF after $_ bytes of a frame"
            for 1, length($frame) - 1;

        my $too_small = length($frame) - 1;
        is_received $class, "$empty$frame",
            { messages => [''], error => "framing frame: frame exceeds max_buffer=$too_small" },
            'one byte over max_buffer', max_buffer => $too_small;

        my $seen = received(framed_class(@$declaration, max_frame => 0), "$empty$frame$empty");
        is_deeply $seen->{messages}, [''], 'max_frame 0 passes only empty payloads';
        like $seen->{error}, qr/\Aframing frame: frame exceeds max_frame=0\b/, 'and is a real limit';
    };
}

subtest 'Fixed' => sub {
    for my $class (framed_class(Fixed => 3), framed_class(Fixed => size => 3)) {
        is sent($class, 'abc', 123), 'abc123', 'send';
        is_received $class, 'abcdefgh', { messages => [qw(abc def)], truncated => 2 }, 'receive',
            max_buffer => 3;
        is_received $class, 'abc', { messages => [], error => 'framing frame: frame exceeds max_buffer=2' },
            'a size above max_buffer', max_buffer => 2;
    }
};

subtest 'an included prefix or delimiter changes only what is received' => sub {
    for my $row (
        ['abc<>',       Delimiter     => '<>', include_delimiter => 1],
        ["\0\3abc",     LengthPrefix  => include_prefix => 1, bytes => 2],
        ["\0\0\0\3abc", U32BE         => include_prefix => 1],
        ["\3abc",       Varint        => include_prefix => 1],
        ['3 abc',       DecimalLength => include_prefix => 'yes'],
        )
    {
        my ($frame, @declaration) = @$row;
        my $class = framed_class(@declaration, max_frame => 3);
        is sent($class, 'abc'), $frame, "$declaration[0] sends";
        is_received $class, $frame x 2, complete($frame, $frame), "$declaration[0] receives";
    }
};

subtest 'delimiters and line endings' => sub {
    my $newline = framed_class(Delimiter => "\n");
    is sent($newline, "a\nb"), "a\nb\n", 'send does not escape';
    is_received $newline, "a\r\n", complete("a\r"), 'Delimiter keeps a CR';
    is_received framed_class(Delimiter => '..'), 'a...b..', complete('a', '.b'), 'literal and leftmost';
    is_received framed_class(Line => max_frame => 3), "abc\r\nabc\na\rb\nab\r\r\n",
        complete('abc', 'abc', "a\rb", "ab\r"), 'Line drops one CR, and does not count it';
};

subtest 'Varint lengths are LEB128' => sub {
    my $class  = framed_class('Varint');
    my %prefix = (127 => "\x7f", 128 => "\x80\x01", 300 => "\xac\x02");
    for my $length (sort keys %prefix) {
        my $payload = 'x' x $length;
        is sent($class, $payload), "$prefix{$length}$payload", "send $length";
        is_received $class, "$prefix{$length}$payload", complete($payload), "receive $length";
    }
};

subtest 'LengthField fills in the length and delivers whole frames' => sub {
    for my $row (
        ['a PostgreSQL query', \@POSTGRESQL,                "Q????select 1\0", "Q\0\0\0\x0dselect 1\0"],
        ['a PostgreSQL sync',  \@POSTGRESQL,                'S????',           "S\0\0\0\4"],
        ['a MySQL query',      \@MYSQL,                     "???\0\3select 1", "\x09\0\0\0\3select 1"],
        ['the defaults',       ['LengthField'],             '????abc',         "\0\0\0\3abc"],
        ['eight bytes',        [LengthField => bytes => 8], '????????abc',     "\0\0\0\0\0\0\0\3abc"],
        )
    {
        my ($name, $declaration, $draft, $frame) = @$row;
        my $class = framed_class(@$declaration, max_frame => length $frame);
        is sent($class, $draft), $frame, "send $name";
        is_received $class, $frame x 2 . substr($frame, 0, 4),
            { messages => [$frame, $frame], truncated => 4 },
            "receive $name";
    }
};

subtest 'payloads and messages are bytes' => sub {
    my $class = framed_class('Netstring');
    utf8::upgrade(my $payload = "caf\xe9");
    is sent($class, $payload), "4:caf\xe9,", 'one byte for each character';
    ok utf8::is_utf8($payload), 'the payload is untouched';

    my ($message) = received($class, "2:\xc3\xa9,")->{messages}->@*;
    ok $message eq "\xc3\xa9" && !utf8::is_utf8($message), 'input is not decoded';

    package My::Text {
        use overload '""' => sub (@) { 'text' }
    }
    is sent($class, bless {}, 'My::Text'), '4:text,', 'an object with string overloading is stringified';
};

subtest 'a refused send writes nothing and leaves the object open' => sub {
    for my $row (
        ['payload length 4 exceeds max_frame=3', 'abcd',   Line      => max_frame => 3],
        ['payload length 1 exceeds max_frame=0', 'a',      Netstring => max_frame => 0],
        ['payload length 6 exceeds max_frame=5', 'Q????a', @POSTGRESQL, max_frame => 5],
        [
            'payload length 256 exceeds prefix capacity 255', 'x' x 256, LengthPrefix => bytes => 1,
            max_frame => 9
        ],
        ['payload length 65536 exceeds prefix capacity 65535', 'x' x 65536, LengthPrefix => bytes => 2],
        ['payload length 2 does not equal fixed size 3',       'ab',        Fixed        => 3],
        ['payload length 0 does not equal fixed size 3',       undef,       Fixed        => 3],
        ['payload length 4 is shorter than the 5-byte header', 'Q???',      @POSTGRESQL],
        ['payload length 3 is not representable',              '???',       @MYSQL],
        ['payload length 257 is not representable',            'x' x 257,   LengthField => bytes => 1],
        ['must be a scalar byte string',                       "\x{100}",   'Varint'],
        )
    {
        my ($phrase, $payload, @declaration) = @$row;
        my ($stream, $far) = recorder(framed_class(@declaration));
        refused sub { $stream->send($payload) }, $phrase;
        $stream->write('after');
        $stream->close;
        is read_available($far), 'after', 'only later output arrives';
    }
};

subtest 'bad input closes the object at once, after the good frames' => sub {
    my $no_delimiter = 'frame exceeds max_frame=3 without delimiter';
    for my $row (
        [$no_delimiter,                         'abcde',            Delimiter => '<>', max_frame => 3],
        [$no_delimiter,                         'abcd',             Line      => max_frame => 3],
        [$no_delimiter,                         "abc\r\r",          Line      => max_frame => 3],
        ['frame exceeds max_frame=3',           "\xff\xff\xff\xff", U32BE     => max_frame => 3],
        ['frame exceeds max_frame=3',           "\3", LengthField             => bytes => 1, max_frame => 3],
        ['frame exceeds max_buffer=8388608',    "\xff\xff\xff\xff",      'U32BE'],
        ['frame exceeds max_buffer=8388608',    '18446744073709551615:', 'Netstring'],
        ['frame exceeds max_buffer=8388608',    "\xff" x 9 . "\1",       'Varint'],
        ['invalid netstring length',            '1x',                    'Netstring'],
        ['invalid netstring length',            ':',                     'Netstring'],
        ['invalid netstring leading zero',      '01:',                   'Netstring'],
        ['netstring length field too long',     '1' x 21,                'Netstring'],
        ['netstring length overflow',           '18446744073709551616:', 'Netstring'],
        ['invalid netstring terminator',        '1:a;',                  'Netstring'],
        ['non-canonical varint length',         "\x81\0",                'Varint'],
        ['varint length overflow',              "\x80" x 9 . "\2",       'Varint'],
        ['invalid decimal length',              '+',                     'DecimalLength'],
        ['invalid decimal length',              ' ',                     'DecimalLength'],
        ['invalid decimal length leading zero', '00 ',                   'DecimalLength'],
        ['decimal length field too long',       '1' x 21,                'DecimalLength'],
        ['decimal length overflow',             '18446744073709551616 ', 'DecimalLength'],
        ['frame is shorter than its header',    "\1", LengthField => bytes => 1, adjust => -2],
        )
    {
        my ($message, $bad, @declaration) = @$row;
        my $class = framed_class(@declaration);
        my $good  = sent($class, 'ok');
        my $expected =
            { messages => received($class, $good x 2)->{messages}, error => "framing frame: $message" };
        is scalar $expected->{messages}->@*, 2, "$declaration[0]: two good frames";

        my ($stream, $far, $seen) = recorder($class);
        syswrite $far, $good x 2 . $bad;
        wait_for $loop, sub { $stream->is_closed };
        is_deeply $seen, $expected, "$message, with no further input";
        is_received $class, $good x 2 . $bad . $good, $expected, "$message, however it is split";
    }
};

subtest 'random payloads survive random splits' => sub {
    srand 1;
    for my $declaration (map { $_->[0] } @FORMATS) {
        my $class    = framed_class(@$declaration);
        my @payloads = map {
            join '',
                map { chr 14 + rand 242 }
                1 .. rand 255
        } 1 .. 30;
        my $wire = sent($class, @payloads);

        my ($stream, $far, $seen) = recorder($class);
        while (length $wire) {
            syswrite $far, substr $wire, 0, 1 + rand 200, '';
            $loop->run_once(0);
        }
        close $far;
        wait_for $loop, sub { defined $seen->{truncated} || $stream->is_closed };
        is_deeply $seen, complete(@payloads), label(@$declaration);
        $stream->close;
    }
};

done_testing;

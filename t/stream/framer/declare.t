#!perl
use v5.36;

use Test::More;

use lib 't/lib';
use Local::Framed qw(declare_in framed_class subclass_of);
use Local::Test   qw(exception in_child read_available refused unix_pair);

use Linux::Event::IO::Pipe;
use Linux::Event::IO::TTY;

local $SIG{__WARN__} = sub ($warning) { fail "warning: $warning" };

my $STREAM   = 'Linux::Event::IO::Sock::Stream';
my %CONSUMER = (provider => 'a provider', abi_version => 1, operations_address => 4096);

sub sent_by ($class) {
    my ($near, $far) = unix_pair();
    my $stream = $class->new(fh => $near, on_message => sub (@) { });
    $stream->send('abc');
    $stream->close;
    return read_available($far);
}

sub declare_consumer (@arguments) {
    return Linux::Event::Framer->declare_native_consumer(@arguments);
}

subtest 'each framer has a module' => sub {
    require_ok "Linux::Event::Framer::$_"
        for qw(DecimalLength Delimiter Fixed LengthField LengthPrefix Line Netstring U32BE Varint);
};

subtest 'bad declarations are refused, and leave no trace' => sub {
    my $class = subclass_of($STREAM);
    for my $row (
        ['requires a built-in framer name',           ''],
        ['requires a built-in framer name',           undef],
        ['invalid framer name',                       'Linux::Event::Framer::Line'],
        ['invalid framer name',                       "Line\n"],
        ["cannot declare framer 'line'",              'line'],
        ['options must be key/value pairs',           Netstring => 'max_frame'],
        ['options must be key/value pairs',           Delimiter => "\n", 'max_frame'],
        ['options must be key/value pairs',           Fixed     => size           => 4, 'extra'],
        ['unknown Varint options: a, b',              Varint    => b              => 1, a => 1],
        ['unknown Netstring options: include_prefix', Netstring => include_prefix => 1],
        ['unknown Fixed options: max_frame',          Fixed     => size           => 4, max_frame => 4],
        ['unknown Fixed options: max_frame',          Fixed     => 4, max_frame => 4],
        ['requires a delimiter',                      'Delimiter'],
        ['requires a delimiter',                      Delimiter => undef],
        ['must not be empty',                         Delimiter => ''],
        ['delimiter must be a byte string',           Delimiter => "\x{2028}"],
        ['delimiter must be a byte string',           Delimiter => qr/\n/],
        ['terminator must not be empty',              Line      => terminator => ''],
        ['Fixed requires size',                       'Fixed'],
        ['bytes must be 1, 2, or 4',                  LengthPrefix  => bytes     => 3],
        ['endian must be big or little',              LengthPrefix  => endian    => 'BIG'],
        ['bytes is fixed at 4',                       U32BE         => bytes     => 4],
        ['endian is fixed at big',                    U32BE         => endian    => 'big'],
        ['separator must not be an ASCII digit',      DecimalLength => separator => 0],
        ['offset must be a non-negative integer',     LengthField   => offset    => -1],
        (map { ['size must be a positive integer', Fixed => $_] } 0, -1, 1.5, 'x', '1' x 21),
        (
            map { ['separator must be exactly one byte', DecimalLength => separator => $_] } '', '::',
            "\x{100}"
        ),
        (map { ['bytes must be an integer from 1 to 8', LengthField => bytes => $_] } 0, 9),
        (map { ['adjust must be an integer', LengthField => adjust => $_] } '-', 0.5, '9' x 19),
        map { ['max_frame must be a non-negative integer', Line => max_frame => $_] } '',
        -1, "1\n",
        "\x{661}",
        [],
        )
    {
        my ($phrase, @declaration) = @$row;
        refused sub { declare_in($class, @declaration) }, $phrase;
    }
    is sent_by(declare_in($class, 'Netstring')), '3:abc,', 'the class can still declare';
};

subtest 'unusual but valid arguments' => sub {
    utf8::upgrade(my $upgraded = "\xff");
    for my $row (
        ['a false delimiter',         'abc0',     Delimiter     => 0],
        ['a UTF8-flagged delimiter',  "abc\xff",  Delimiter     => $upgraded],
        ['a UTF8-flagged separator',  "3\xffabc", DecimalLength => separator => $upgraded],
        ['an undefined max_frame',    "abc\n",    Line          => max_frame => undef],
        ['a max_frame above 64 bits', "abc\n",    Line          => max_frame => '18446744073709551616'],
        ['leading zeros',             'abc',      Fixed         => '003'],
        )
    {
        my ($name, $wire, @declaration) = @$row;
        is sent_by(framed_class(@declaration)), $wire, $name;
    }
};

subtest 'only an unused byte-stream class may declare, and only once' => sub {
    for my $parent ($STREAM, 'Linux::Event::IO::Pipe', 'Linux::Event::IO::TTY') {
        my $class = declare_in(subclass_of($parent), 'Line');
        refused sub { declare_in($class, 'Line') }, 'already declares a framer', $parent;
    }
    refused sub { declare_in(subclass_of(), 'Line') }, 'must be a Linux::Event byte-stream subclass';
    is exception(sub { declare_in(subclass_of()) }), undef, 'any package may just load the module';

    my ($constructed, $target) = map { subclass_of($STREAM) } 1, 2;
    my ($near, $far) = unix_pair();
    $constructed->new(fh => $near, on_data => sub (@) { })->transition_to($target)->close;
    refused sub { declare_in($_, 'Line') }, 'already has an ordered-byte descriptor'
        for $constructed, $target;
};

subtest 'the first declaration in method resolution order applies' => sub {
    my ($lines, $netstrings) = map { framed_class($_) } qw(Line Netstring);
    is sent_by(subclass_of($lines)),                       "abc\n",  'inherited';
    is sent_by(declare_in(subclass_of($lines), 'Varint')), "\3abc",  'overridden';
    is sent_by($lines),                                    "abc\n",  'the parent keeps its own';
    is sent_by(subclass_of($netstrings, $lines)),          '3:abc,', 'two parents';

    my $diamond = subclass_of(subclass_of($lines), declare_in(subclass_of($lines), 'Netstring'));
    mro::set_mro($diamond, 'c3');
    is sent_by($diamond), '3:abc,', 'C3 order';
};

subtest 'a refusal points at the use line' => sub {
    my (undef, $output) = in_child(<<~"PERL");
        package Records; use parent '$STREAM';
        use Linux::Event::Framer Fixed => 0;
        PERL
    like $output, qr/\AFixed size must be .* at \S+\.pl line 2\.$/m, 'file and line';
};

subtest 'declare_native_consumer checks the class and the definition' => sub {
    my $class = subclass_of($STREAM);
    for my $row (
        ['a class name is required',                      undef,         {%CONSUMER}],
        ['must be a Linux::Event byte-stream subclass',   subclass_of(), {%CONSUMER}],
        ['must be a hash reference',                      $class,        [%CONSUMER]],
        ['unknown options: a, b',                         $class,        { %CONSUMER, b => 1, a => 1 }],
        ['abi_version must be a non-negative integer',    $class, { %CONSUMER, abi_version        => 'one' }],
        ['operations_address must be a positive integer', $class, { %CONSUMER, operations_address => 0 }],
        ['operations_address must be a positive integer', $class, { %CONSUMER, operations_address => [] }],
        map { ["requires $_", $class, { %CONSUMER, $_ => undef }] } sort keys %CONSUMER,
        )
    {
        my ($phrase, @arguments) = @$row;
        refused sub { declare_consumer(@arguments) }, $phrase;
    }

    declare_consumer($class, \%CONSUMER);
    refused sub { declare_consumer($class, \%CONSUMER) }, 'already declares';

    my $used = framed_class('Line');
    sent_by($used);
    refused sub { declare_consumer($used, \%CONSUMER) }, 'already has an ordered-byte descriptor';
};

done_testing;

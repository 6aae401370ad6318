use v5.36;

use Socket qw(AF_INET AF_UNIX pack_sockaddr_un);
use Test::More;

use lib 't/lib';
use Local::Sockets qw(is_readable listening_socket port_of socket_path);
use Local::Test    qw(fd_count refused);

use Local::Resolver;
use Linux::Event::IO::Sock::Stream;
use Linux::Event::Loop;

my $STREAM = 'Linux::Event::IO::Sock::Stream';
my $loop   = Linux::Event::Loop->new;
my $server = listening_socket;
my $path   = socket_path;

my @tcp         = (host     => '127.0.0.1', port => port_of($server));
my @unix        = (unix     => $path);
my @packed      = (sockaddr => getsockname $server);
my @packed_unix = (sockaddr => pack_sockaddr_un($path), family => AF_UNIX);
my @input       = (on_data  => sub (@) { });

Local::Resolver::script('source.test', error => 'local_host was looked up');

my @refusals = (
    ['exactly one address mode'],
    ['exactly one address mode', @tcp,  @unix],
    ['exactly one address mode', @tcp,  @packed, family => AF_INET],
    ['exactly one address mode', @unix, @packed, family => AF_INET],
    ['host is required',         port => port_of($server)],
    ['host is required',         @tcp, host => undef],
    ['port is required',         host => '127.0.0.1'],
    [qr/\bhost\b/,               @tcp, host => ''],
    ['without NUL bytes',        @tcp, host => "127.0.0.1\0"],
    (map { ['port must be an integer', @tcp, port => $_] } 'http', '', -1, 1.5, "80\n", ' 80'),
    (map { ['between 0 and 65535',     @tcp, port => $_] } 65536,  '9' x 30),
    [qr/\bunix\b/,            unix => ''],
    ['without NUL bytes',     unix => "in\0side"],
    ['without NUL bytes',     unix => "$path\0more"],
    ['family is required',    @packed],
    ['family is not allowed', @tcp,  family => AF_INET],
    ['family is not allowed', @unix, family => AF_UNIX],
    (
        map { (['not valid for Unix', @unix, @$_], ['require an IPv4 or IPv6 sockaddr', @packed_unix, @$_]) }
            [local_host => '127.0.0.1'],
        [local_port  => 4000],
        [bind_device => 'lo']
    ),
    ['local_host must be a numeric', @tcp, local_host => 'source.test'],
    (map { [qr/local_port must be/, @tcp, local_port => $_] } 65536, -1, 'any'),
    ['non-empty interface name', @tcp, bind_device => ''],
    (
        map { ['timeout must be a non-negative number of seconds', @tcp, timeout => $_] } -1,
        'soon', 'NaN', 'Inf'
    ),
    ['supported timer range', @tcp, timeout => 2147483648],
    (
        map { ["$_ must be a non-negative number of seconds", @tcp, $_ => -1] }
            qw(idle_timeout read_timeout write_timeout)
    ),
    ['deadline must be a hash reference', @tcp, deadline => 5],
    (
        map { ["$_ must be a coderef", @tcp, $_ => 'name'] }
            qw(on_data on_message on_messages on_ready on_transport_ready on_drain on_eof on_error on_close)
    ),
    ['unknown options: apple, zebra',   @tcp, zebra => 1, apple => 1],
    ['unknown options: high_watermark', @tcp, high_watermark => 1],
);

subtest 'bad arguments are refused at the call' => sub {
    my $descriptors = fd_count;
    for my $refusal (@refusals) {
        my ($phrase, @options) = @$refusal;
        refused sub { $STREAM->connect(@input, @options) }, $phrase;
    }
    refused sub { $STREAM->connect(@input, @tcp, loop => $_) }, 'loop must be an object' for 'Loop', {};
    refused sub { $STREAM->connect(@input, @tcp, loop => $loop, colour => 1) }, 'unknown options: colour';
    refused sub { $STREAM->connect(@input, @tcp)->connect(@input, @tcp) },      'class method';
    is fd_count,     $descriptors, 'no descriptor is left behind';
    is $loop->count, 0,            'nothing is attached';
    ok !is_readable($server), 'the server saw no connection';
};

subtest 'the limits themselves are allowed' => sub {
    for my $option (
        [port       => 0],
        [port       => 65535],
        [local_port => 65535],
        [timeout    => 0.5],
        [timeout    => 2147483647]
        )
    {
        is $STREAM->connect(@input, @tcp, @$option)->state, 'unattached', "@$option";
    }
};

done_testing;

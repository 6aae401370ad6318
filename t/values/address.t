#!perl
use v5.36;

use Socket qw(:DEFAULT inet_pton pack_sockaddr_in6);
use Test::More;

use lib 't/lib';
use Local::Test qw(exception tcp_pair unix_pair);

use Linux::Event::Address;

local $SIG{__WARN__} = sub ($warning) { fail "warning: $warning" };

my @METHODS = qw(sockaddr family family_number host port path scope_id flowinfo);

my %INET  = (family => 'inet',  family_number => AF_INET);
my %INET6 = (family => 'inet6', family_number => AF_INET6);
my %UNIX  = (family => 'unix',  family_number => AF_UNIX);

my $inet = pack_sockaddr_in(8080, inet_pton(AF_INET, '192.0.2.7'));
my $link = pack_sockaddr_in6(443, inet_pton(AF_INET6, 'fe80::1'), 3, 0x12345);
utf8::upgrade(my $upgraded = $inet);

my ($tcp_near, $tcp_far) = tcp_pair();
my ($unix_near, undef) = unix_pair();

for my $row (
    ['IPv4',                  $inet,                 %INET, host => '192.0.2.7', port => 8080],
    ['IPv4, padded',          pack('a128', $inet),   %INET, host => '192.0.2.7', port => 8080],
    ['IPv4, UTF8-flagged',    $upgraded,             %INET, host => '192.0.2.7', port => 8080],
    ['IPv4, from the kernel', getpeername $tcp_near, %INET, host => '127.0.0.1', port => $tcp_far->sockport],
    ['IPv4, truncated',       substr($inet, 0, 7),   %INET],
    ['IPv6', $link, %INET6, host => 'fe80::1%3', port => 443, scope_id => 3, flowinfo => 0x12345],
    [
        'IPv6, mapped', pack_sockaddr_in6(0, inet_pton(AF_INET6, '::ffff:192.0.2.7')),
        %INET6,
        host     => '::ffff:192.0.2.7',
        port     => 0,
        scope_id => 0,
        flowinfo => 0
    ],
    ['IPv6, truncated',       substr($link, 0, 27),                %INET6],
    ['Unix',                  pack_sockaddr_un('/run/app.sock'),   %UNIX, path => '/run/app.sock'],
    ['Unix, exact length',    pack('S Z*', AF_UNIX, 'app.sock'),   %UNIX, path => 'app.sock'],
    ['Unix, longest',         pack('S Z*', AF_UNIX, 'x' x 108),    %UNIX, path => 'x' x 108],
    ['Unix, unnamed',         getsockname $unix_near,              %UNIX, path => ''],
    ['Unix, abstract',        pack('S a*', AF_UNIX, "\0app\0one"), %UNIX, path => "\0app\0one"],
    ['another family',        pack('S x10', 16), family => 'unknown', family_number => 16],
    ['undef',                 undef,          family => 'unknown'],
    ['one byte',              "\2",           family => 'unknown'],
    ['characters, not bytes', "\x{100}" x 16, family => 'unknown'],
    )
{
    my ($name, $packed, %fields) = @$row;
    my $address = Linux::Event::Address->new($packed);
    is_deeply + { map { $_ => $address->$_ } @METHODS }, { %fields{@METHODS}, sockaddr => $packed }, $name;
}

is bless({ sockaddr => $inet }, 'Linux::Event::Address')->port, 8080, 'sockaddr is the only key needed';

my $empty = Linux::Event::Address->new('');
like "$empty", qr/\ALinux::Event::Address=HASH/, 'an Address stringifies as a reference';
like exception(sub { Linux::Event::Address->new }),           qr/Too few arguments/, 'new needs its argument';
like exception(sub { Linux::Event::Address->new($inet, 1) }), qr/Too many arguments/, 'and takes no other';

done_testing;

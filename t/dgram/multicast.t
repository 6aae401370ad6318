use v5.36;
use lib 't/lib';

use Errno qw(EADDRNOTAVAIL ENODEV);
use Linux::Event::IO::Sock::Dgram;
use Local::Loop    ();
use Local::Sockets qw(error_is has_ipv6 int_option socket_path);
use Local::Test    qw(exception refused wait_for);
use Socket         qw(:all);
use Test::More;

my $DGRAM = 'Linux::Event::IO::Sock::Dgram';
my $GROUP = '239.255.77.1';
my @QUIET = (on_datagram => sub (@) { });
my $loop  = Linux::Event::Loop->new;

# Every packet goes through the loopback interface, and may make no hop.
my @LOOPBACK = (multicast_interface => 'lo', multicast_ttl => 0);

sub member ($log, $port) {
    my @address = (host => '0.0.0.0', port => $port, reuseaddr => 1);
    return $DGRAM->new(loop => $loop, @address, on_datagram => sub ($, $payload, $) { push @$log, $payload });
}

for my $interface ('lo', '127.0.0.1', 1) {
    subtest "members get a group's packets, with the interface given as $interface" => sub {
        my $first  = member(\my @first,  0);
        my $second = member(\my @second, $first->local->port);
        is $_->join_group($GROUP, interface => $interface), $_, 'join_group returns the Dgram'
            for $first, $second;
        my $sender = $DGRAM->connect(
            loop => $loop,
            host => $GROUP,
            port => $first->local->port,
            @QUIET, @LOOPBACK,
            multicast_interface => $interface,
        );
        $sender->send('both');
        wait_for $loop, sub { @first && @second };
        $first->leave_group($GROUP, interface => $interface);
        $sender->send('one');
        wait_for $loop, sub { @second == 2 };
        $first->join_group($GROUP, interface => $interface);
        $sender->send('again');
        wait_for $loop, sub { @second == 3 && $first[-1] eq 'again' };
        is "@first, @second", 'both again, both one again', 'and none after leave_group';
        $_->close for $first, $second, $sender;
    };
}

subtest 'the keys reach an IPv4 socket' => sub {
    my $dgram =
        $DGRAM->new(@QUIET, host => '127.0.0.1', port => 0, multicast_ttl => 200, multicast_loop => 0);
    is_deeply [map { int_option($dgram->fh, IPPROTO_IP, $_) } IP_MULTICAST_TTL, IP_MULTICAST_LOOP], [200, 0],
        'both';
};

subtest 'IPv6' => sub {
    plan skip_all => 'needs IPv6' if !has_ipv6;
    my $dgram =
        $DGRAM->new(@QUIET, host => '::1', port => 0, @LOOPBACK, multicast_ttl => 7, multicast_loop => 0);
    my @options = (IPV6_MULTICAST_HOPS, IPV6_MULTICAST_LOOP, IPV6_MULTICAST_IF);
    is_deeply [map { int_option($dgram->fh, IPPROTO_IPV6, $_) } @options], [7, 0, 1], 'the keys';

    my $is_member = sub () {
        open my $groups, '<', '/proc/net/igmp6' or die "igmp6: $!";
        return
            scalar grep { /\blo\s+ff120{20}7701[0-9a-f]{4}\b/ && hex(substr((split)[2], -4)) == $$ % 65536 }
            <$groups>;
    };
    my $group = sprintf 'ff12::7701:%x', $$ % 65536;
    $dgram->join_group($group, interface => '::1');
    is $is_member->(), 1, 'the kernel lists the group';
    $dgram->leave_group($group, interface => 'lo');
    is $is_member->(), 0, 'until it is left';
};

subtest 'mistakes' => sub {
    my @bound = (@QUIET, host => '127.0.0.1', port => 0);
    my $dgram = $DGRAM->new(@bound);
    refused sub { $dgram->join_group($_) }, 'numeric multicast address' for '127.0.0.1', 'localhost';
    refused sub { $dgram->join_group },                                           'group must be';
    refused sub { $dgram->join_group('ff02::1') },                                'needs an IPv6 socket';
    refused sub { $dgram->join_group($GROUP, device => 'lo') },                   'unknown options: device';
    refused sub { $DGRAM->new(@QUIET, unix => socket_path)->join_group($GROUP) }, 'needs a UDP socket';
    refused sub { $DGRAM->new(@bound, multicast_ttl => 256) },                    'at most 255';
    error_is exception(sub { $dgram->join_group($GROUP, interface => 'no-such0') }),
        'socket_configuration/join_group', errno => ENODEV;
    error_is exception(sub { $dgram->leave_group($GROUP, interface => 'lo') }),
        'socket_configuration/leave_group', errno => EADDRNOTAVAIL;
    error_is exception(sub { $DGRAM->new(@bound, multicast_interface => 'no-such0') }),
        'socket_configuration/setsockopt', option => 'multicast_interface';
    error_is exception(sub { $DGRAM->new(@QUIET, unix => socket_path, multicast_ttl => 1) }),
        'socket_configuration/setsockopt', message => qr/only for UDP/;
    refused sub { $dgram->close->join_group($GROUP) }, 'no active socket';
};

done_testing;

use v5.36;

use Digest::MD5;
use Time::HiRes qw(sleep);
use Test::More;

use lib 't/lib';
use Local::Program;
use Local::Sockets qw(listening_socket port_of);
use Local::Usage   qw(memory_kib);

my $MIB   = 1 << 20;
my $TOTAL = 1024 * $MIB;

# Writes as fast as the proxy lets it. Each block differs, so that a change of order shows.
my $SENDER = <<'PERL';
    use v5.36;
    use Digest::MD5;
    use IO::Socket::INET;

    my ($port, $blocks) = @ARGV;
    my $socket = IO::Socket::INET->new(PeerAddr => '127.0.0.1', PeerPort => $port) or die "connect: $@";
    my $digest = Digest::MD5->new;
    srand 1;
    my $block = pack 'N*', map { rand 2**32 } 1 .. 1 << 18;
    for my $number (1 .. $blocks) {
        substr $block, 0, 4, pack 'N', $number;
        $digest->add($block);
        print {$socket} $block or die "write: $!";
    }
    close $socket or die "close: $!";
    print $digest->hexdigest;
PERL

alarm 280;    # the reads below block

my $upstream = listening_socket;
my $proxy    = Local::Program->perl('examples/tcp-proxy.pl', '--to-port', port_of($upstream));
my $port     = $proxy->port;
my $at_rest  = memory_kib($proxy->pid, 'VmHWM');
my $sender   = Local::Program->perl('-e', $SENDER, $port, $TOTAL / $MIB);
accept my $reader, $upstream or die "accept: $!";

# The reader is slow all the way, and stops altogether now and then.
my $digest = Digest::MD5->new;
my ($received, $reads) = (0, 0);
while (my $count = sysread $reader, my $bytes, $MIB / 4) {
    $digest->add($bytes);
    sleep($reads++ % 1000 ? 0.001 : 0.5);
    $received += $count;
}

my ($status, $checksum) = $sender->finish;
is $status,            0,         'the sender finished';
is $received,          $TOTAL,    'a gigabyte arrived';
is $digest->hexdigest, $checksum, 'the checksums are equal';

my $growth = memory_kib($proxy->pid, 'VmHWM') - $at_rest;
cmp_ok $growth, '<', 8 * 1024, 'the peak memory of the proxy stayed flat';
note "it grew by $growth KiB";
is(($proxy->stop)[1], '', 'the proxy complained of nothing');

done_testing;

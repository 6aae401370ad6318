#!/usr/bin/env perl

# Sends one line to many servers at once, and prints each one's first line in answer. Each try has a
# timeout, and a server that fails is tried again. It needs Future::AsyncAwait.
#
#     perl examples/ask-servers.pl --request PING --timeout 2 --tries 3 HOST:PORT ...
#
# With no address it starts 50 servers of its own, some of them unreliable, and asks those.

use v5.36;

use Future::AsyncAwait;
use Getopt::Long qw(GetOptions);
use Linux::Event::IO::Sock::Listener;
use Linux::Event::IO::Sock::Stream;
use Linux::Event::Kernel::Timer;
use Linux::Event::Loop;

my %option = (request => 'PING', timeout => 1, tries => 3);
my $loop   = Linux::Event::Loop->new;

# One deadline covers the lookup, the connect and the answer. A Stream that fails closes itself.
async sub ask_once ($host, $port) {
    my $server = Linux::Event::IO::Sock::Stream->connect(
        loop     => $loop,
        host     => $host,
        port     => $port,
        pull     => 1,
        framer   => 'Line',
        deadline => { at => Linux::Event::Kernel::Timer->now + $option{timeout}, operation => 'request' },
    );
    $server->send($option{request});
    my $answer = await $server->recv;
    $server->close;
    return $answer // die "closed without an answer\n";
}

# Returns whether it was answered.
async sub ask ($address) {
    my ($host, $port) = $address =~ /\A\[?(.*?)\]?:(\d+)\z/;
    my $failure;
    for my $try (1 .. $option{tries}) {
        await $loop->sleep(rand 0.05 * 2**$try) if $try > 1;    # at random, so that retries spread out
        my $answer = eval { await ask_once($host, $port) };
        if (defined $answer) {
            say "$address answered try $try: $answer";
            return 1;
        }
        $failure = "$@" =~ s/\n\z//r;
    }
    say "$address failed $option{tries} tries: $failure";
    return 0;
}

# Every tenth server keeps silent at first, and every seventh hangs up at first.
sub start_server ($number) {
    my $visits = 0;
    my $task   = async sub ($client) {
        my $is_first = !$visits++;
        await $client->read_line;
        return await $client->read_line if $is_first && $number % 10 == 0;
        return                          if $is_first && $number % 7 == 0;
        $client->write("hello from server $number\n");
    };
    my %place = (loop => $loop, host => '127.0.0.1', port => 0);
    return '127.0.0.1:' . Linux::Event::IO::Sock::Listener->new(%place, stream => { task => $task })->port;
}

die "usage: $0 [--request LINE] [--timeout SECONDS] [--tries N] [HOST:PORT ...]\n"
    if !GetOptions(\%option, qw(request=s timeout=f tries=i))
    || $option{tries} < 1
    || $option{timeout} <= 0
    || grep { !/.:\d+\z/ } @ARGV;

my @addresses = @ARGV ? @ARGV : map { start_server($_) } 1 .. 50;
my $answered  = grep                { $_ } await Future->needs_all(map { ask($_) } @addresses);
say "$answered of ", scalar @addresses, ' answered';
exit($answered == @addresses ? 0 : 1);

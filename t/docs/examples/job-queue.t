use v5.36;
use lib 't/lib';

use IO::Socket::INET;
use Local::Program;
use Test::More;

alarm 120;

sub submit ($server, @jobs) {
    my $client = IO::Socket::INET->new('127.0.0.1:' . $server->port) or die "connect: $@";
    print {$client} map { "$_\n" } @jobs;
    return $client;
}

my $server = Local::Program->perl('examples/job-queue.pl', '--workers', 1, '--timeout', 60);
my $client = submit($server, 600851475143, 'ten', 12);
shutdown $client, 1;
is_deeply [readline $client],
    ["600851475143: 71 839 1471 6857\n", "ten: error: not a number from 2 to 18 digits\n", "12: 2 2 3\n"],
    'each job is answered, and then the connection ends';

$client = submit($server, 4, 1000000000039);
is scalar readline $client, "4: 2 2\n", 'a job is running';
kill TERM => $server->pid;
is_deeply [readline $client], ["1000000000039: 1000000000039\n"], 'TERM lets it finish';
close $client;
is_deeply [$server->finish], [0, ''], 'and the server exits';

$server = Local::Program->perl('examples/job-queue.pl', '--workers', 1, '--timeout', 0.2);
like scalar readline submit($server, 999999999999999989), qr/error: .*timed out/,
    'a job that takes too long fails';

done_testing;

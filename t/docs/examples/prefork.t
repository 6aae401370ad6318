use v5.36;
use lib 't/lib';

use Linux::Event::Loop;
use Local::Program;
use Local::Sockets qw(dial read_to_eof);
use Test::More;

alarm 120;
my $loop   = Linux::Event::Loop->new;
my $server = Local::Program->perl('examples/prefork-server.pl', '--workers', 2, '--delay', 0.2);
my $port   = $server->port;

sub next_worker () { ($server->line =~ /\Aworker (\d+) started/)[0] }

sub request () {
    my $socket = dial('127.0.0.1', $port);
    syswrite $socket, "GET / HTTP/1.0\r\n\r\n";
    return $socket;
}

sub answerer ($socket) { (read_to_eof($loop, $socket) =~ /hello from worker (\d+)\n\z/)[0] // 0 }

my %is_worker = map { next_worker() => 1 } 1, 2;
ok $is_worker{ answerer(request) }, 'a worker answers';

my ($victim) = keys %is_worker;
kill KILL => $victim;
delete $is_worker{$victim};
is $server->line, "worker $victim was killed by signal 9\n", 'a death is noticed';
ok ++$is_worker{ next_worker() // die 'no new worker' } == 1, 'and the worker is replaced';

my @in_flight = map { request } 1 .. 200;
kill TERM => $server->pid;
is scalar(grep { $is_worker{ answerer($_) } } @in_flight), 200, 'TERM loses no request that was in flight';
is_deeply [$server->finish], [0, ''], 'and all exit in good order';

done_testing;

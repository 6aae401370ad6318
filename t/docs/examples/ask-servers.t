use v5.36;

use Test::More;

use lib 't/lib';
use Local::Await   qw(require_async);
use Local::Sockets qw(bound_socket port_of);
use Local::Test    qw(run_perl);
BEGIN { require_async() }

my ($status, $output) = run_perl('examples/ask-servers.pl', qw(--tries 10));
is $status, 0, 'the demonstration succeeds';
like $output, qr/^50 of 50 answered\n\z/m, 'all 50 answer';
like $output, qr/answered try (?!1:)\d+: hello from server $_$/m, "server $_ is tried again" for 7, 10;

my $refusing = bound_socket;
my $silent   = IO::Socket::INET->new(LocalAddr => '127.0.0.1', Listen => 5) or die $@;
my @ports    = (port_of($refusing), $silent->sockport);
($status, $output) =
    run_perl('examples/ask-servers.pl', qw(--tries 2 --timeout 0.3), map { "127.0.0.1:$_" } @ports);
is $status >> 8, 1, 'servers that do not answer give a failing status';
like $output, qr/:$ports[0] failed 2 tries: /,                                  'a refusal';
like $output, qr/:$ports[1] failed 2 tries: request: request deadline expired/, 'a timeout';
is $output =~ tr/\n//, 3, 'and no warning';

done_testing;

use v5.36;

use Test::More;

use lib 't/lib';
use Local::Test qw(run_perl);

use JSON::PP qw(decode_json);

my ($status, $output) =
    run_perl(
    qw(bench/run-backend-bench.pl --json --runs 1 --connections 2 --messages 20 --active 5 --seconds 0.01));
is $status, 0, 'the benchmark of the back ends runs' or diag $output;
is scalar(grep { $_->{ratio} > 0 } map { $_->{rows}->@* } decode_json($output)->{tables}->@*), 8,
    'and compares four frameworks on two jobs';

done_testing;

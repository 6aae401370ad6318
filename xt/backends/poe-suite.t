use v5.36;
use lib 't/lib';

use File::Temp    qw(tempdir);
use Local::Suites qw(can_isolate run_file);
use POE::Test::Loops;
use Test::More;

my $directory = tempdir(CLEANUP => 1);
POE::Test::Loops::generate($directory, ['POE::Loop::LinuxEvent'], 0);
local $ENV{POE_EVENT_LOOP} = 'POE::Loop::LinuxEvent';

# This file turns on the tests with sockets, some of which listen on every interface.
if (can_isolate) { open my $switch, '>', "$directory/run_network_tests" or die "run_network_tests: $!" }
else             { diag 'no network namespace can be had, so the tests with sockets are skipped' }

my @files = glob "$directory/*/*.t";
cmp_ok scalar @files, '>', 30, 'the suite is there';
for my $file (@files) {
    my ($result, $checks, $output) = run_file($directory, $file);
    ok $result ne 'failed', ($file =~ s{.*/}{}r) . " $result, $checks checks" or diag $output;
    like $output, qr/POE::Loop::LinuxEvent/, 'on our loop' if $file =~ /00_info/;
}

done_testing;

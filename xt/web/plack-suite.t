use v5.36;

use Plack::Test::Suite;
use Test::More;

delete @ENV{ grep { /_proxy\z/i } keys %ENV };
Plack::Test::Suite->run_server_tests('LinuxEvent');

done_testing;

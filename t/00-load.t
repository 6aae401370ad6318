use v5.36;

use Test::More;

use lib 't/lib';
use Local::Modules qw(absent_framework modules);
use Local::Test    qw(run_perl);

require_ok 'Linux::Event' or BAIL_OUT 'Linux::Event does not load';
my $version = Linux::Event->VERSION;
like $version, qr/\A\d+\.\d{3}\z/, 'the distribution has a version';

# A perl each, so that no module leans on one that happened to be loaded before it.
for my $module (modules()) {
SKIP: {
        my $absent = absent_framework($module);
        skip "$module needs $absent", 1 if $absent;
        is_deeply [run_perl("-m$module", '-e', 'print shift->VERSION', $module)], [0, $version],
            "$module loads alone, in silence, as version $version";
    }
}

done_testing;

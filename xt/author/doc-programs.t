use v5.36;

use Test::More;

use lib 't/lib';
use Local::Test qw(in_child programs_in);

# The guide's servers and the programs of migrating.md have tests of their own.
for my $page (qw(docs/operating.md docs/testing.md)) {
    my @programs = grep { /\Ause v5\.36;/ } programs_in($page);
    ok @programs, "$page has programs";
    for my $program (@programs) {
        my ($status, $output) = in_child($program);
        is $status, 0, 'one ends by itself, with status 0' or diag $output;
    }
}

done_testing;

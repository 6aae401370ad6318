use v5.36;

use Test::More;

use lib 't/lib';
use Local::Manual  qw(programs_in);
use Local::Modules qw(absent_framework is_installed page_file);
use Local::Test    qw(in_child);

for my $page (qw(Guide Cookbook Migrating Operating Testing)) {
    my @programs = programs_in(page_file("Linux::Event::$page"));

    # The guide's servers and their clients have a test of their own, in xt/.
    @programs = grep { defined $_->{output} } @programs if $page eq 'Guide';
    ok @programs, "$page has programs";

    for my $program (@programs) {
    SKIP: {
            my ($absent) = map { absent_for($_) // () } $program->{source} =~ /^use ([A-Z][\w:]*)/mg;
            skip "$program->{heading} needs $absent", 1 if $absent;

            is_deeply [in_child($program->{source})], [0, $program->{output}],
                "$program->{heading}: it prints what the page says";
        }
    }
}

done_testing;

# Only other people's modules may be absent.
sub absent_for ($module) {
    return absent_framework($module) if $module =~ /\bLinux(?:::)?Event\b/;
    return is_installed($module) ? undef : $module;
}

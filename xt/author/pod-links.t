use v5.36;

use Pod::Checker;
use Test::More;

use lib 't/lib';
use Local::Modules qw(page_file pages);

my %checker_of = map { $_ => parsed(page_file($_)) } pages();

# Pod::Checker counts a broken link within a page as an error, and leaves those between pages to us.
for my $name (sort keys %checker_of) {
    my $checker = $checker_of{$name};
    is $checker->num_errors, 0, "$name: its own sections exist" or diag "run: podchecker " . page_file($name);

    my @ours = grep { $_->type eq 'pod' && $_->page =~ /\bLinux(?:::)?Event\b/ } $checker->hyperlinks;
    is_deeply [map { $_->page . '/' . $_->node } grep { !leads_somewhere($_) } @ours], [],
        "$name: its links to our other pages lead somewhere";
}

my %is_listed = map { $_->page => 1 } $checker_of{'Linux::Event'}->hyperlinks;
is_deeply [grep { !$is_listed{$_} && $_ ne 'Linux::Event' } pages()], [], 'the main page lists every other';

done_testing;

sub parsed ($file) {
    my $checker = Pod::Checker->new(-quiet => 1);
    $checker->parse_from_file($file, \*STDERR);
    return $checker;
}

sub leads_somewhere ($link) {
    my $target = $checker_of{ $link->page } or return 0;
    return !$link->node || grep { $_ eq $link->node } $target->node;
}

#!/usr/bin/env perl
use v5.36;

# What one Perl module may call in another. tools/check-layers checks the direction of imports.

use File::Find qw(find);
use Test::More;

my %source;
find(
    {
        no_chdir => 1,
        wanted   => sub () {
            my ($name) = m{\Alib/(.*)\.pm\z} or return;
            local (@ARGV, $/) = $_;
            $source{ $name =~ s{/}{::}gr } = <<>> =~ s/^\s*#.*//mgr;
        }
    },
    'lib'
);
cmp_ok scalar keys %source, '>', 50, 'the modules were found';

my (@unloaded, @intrusive);
for my $module (sort keys %source) {

    while ($source{$module} =~ /\b(Linux::Event(?:::\w+)*)::(_?[a-z]\w*)/g) {
        my ($package, $sub) = ($1, $2);
        next if $package eq $module || !$source{$package};
        push @intrusive, "$module calls ${package}::$sub" if $sub =~ /\A_/;
        push @unloaded, "$module calls ${package}::$sub"
            if $package =~ /::_/ && $source{$module} !~ /\b(?:use|require) (?:parent ')?\Q$package\E\b/;
    }
}
is_deeply \@unloaded,  [], 'a module loads each private module that it calls';
is_deeply \@intrusive, [], "no module calls another's underscore subs";

done_testing;

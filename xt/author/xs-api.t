#!/usr/bin/env perl
use v5.36;

# Outside xs/fast/ and xs/guards/, the XS uses only names that Perl documents for extensions.

use Config;
use Test::More;

my @manuals = map { "$Config{privlibexp}/pod/$_.pod" } qw(perlapi perlguts perlcall perlxs);
plan skip_all => "Perl's manuals are not installed" if grep { !-e } @manuals;

sub text_of (@files) {
    local (@ARGV, $/) = @files;
    return join '', readline;
}

sub names_in ($source) {

    # Perl also has macros named `watch` and `recv`, which a plain word does not mean here.
    return grep { /[A-Z_]/ } map { /\w+/g } $source =~ s{/\*.*?\*/|"(?:\\.|[^"\n])*"|^# .*?$}{}gmsr;
}

my $headers =
    text_of(grep { !/charclass|uni_keywords/ } glob "$Config{archlibexp}/CORE/*.h");   # less Unicode's tables
my %is_perls      = map { $_ => 1 } $headers =~ /#\h*define\h+(\w+)/g, $headers =~ /\b((?:PL|Perl)_\w+)/g;
my %is_documented = map { $_ => 1 } text_of(@manuals) =~ /\w+/g;

sub undocumented ($source) {
    my %found = map { $_ => 1 } grep { $is_perls{$_} && !$is_documented{$_} } names_in($source);
    return join ' ', sort keys %found;
}

is undocumented('SvREFCNT_inc(x); if (PL_in_clean_all) CATCH_SET(1); /* SvANY */'),
    'CATCH_SET PL_in_clean_all',
    'the check finds internals';
is undocumented(text_of($_)), '', $_ for grep { -f && !m{\Axs/(?:fast|guards)/} } glob 'xs/* xs/*/*';

done_testing;

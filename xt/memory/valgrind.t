#!/usr/bin/env perl

# To check other files, name them: perl -Mblib xt/memory/valgrind.t $(find t -name '*.t')

use v5.36;

use File::Temp ();
use Test::More;

use lib 't/lib';
use Local::Program;

my @REPRESENTATIVE = (
    't/random/calls.t 1 12',
    qw(t/await/async.t t/stream/consumer/calls.t t/hazards/lifetimes.t t/hazards/perl-values.t),
    qw(t/file/handles.t t/loop/lookups.t),
);

# Perl frees everything at exit only when asked.
local $ENV{PERL_DESTRUCT_LEVEL}       = 2;
local $ENV{LINUX_EVENT_TEST_PATIENCE} = 120;

for my $test (@ARGV ? @ARGV : @REPRESENTATIVE) {
    my $logs     = File::Temp->newdir;
    my @valgrind = (
        qw(valgrind --quiet --leak-check=full --show-leak-kinds=definite --keep-debuginfo=yes --num-callers=30),
        '--suppressions=xt/memory/perl.supp', "--log-file=$logs/%p",
    );
    my ($status, $output) = Local::Program->start(@valgrind, $^X, '-Mblib', split ' ', $test)->finish;
    is $status, 0, "$test passes" or diag $output =~ s/^\s*ok .*\n//gmr;

    my @files = glob "$logs/*" or die 'valgrind wrote no log';
    local @ARGV = @files;
    is join('', grep { /\A==/ } <<>>), '', 'with no memory error or leak, in it or a fork of it';
}

done_testing;

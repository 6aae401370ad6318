#!/usr/bin/env perl

# For a long run, give the first and last seed: perl -Mblib t/random/calls.t 1 100000

use v5.36;
use lib 't/lib';

use Local::Random::World;
use Test::More;

my ($first, $last) = @ARGV ? @ARGV : (1, 150);

# A signal that was sent and not yet read may outlive its Signal.
local $SIG{USR1} = sub { };

my @faults = map { alarm 300; Local::Random::World->faults_of($_) } $first .. $last;
is_deeply \@faults, [], 'random calls keep bytes in order, end each object once, and leak nothing'
    or diag join "\n", @faults;

done_testing;

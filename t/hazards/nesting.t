#!/usr/bin/env perl
use v5.36;
use lib 't/lib';

use Local::Loop qw(child_prints timer);
use Local::Test qw(exception);
use Test::More;

use Linux::Event::IO::Pipe;

local $SIG{__WARN__} = sub ($warning) { print $warning if $warning !~ /\ADeep recursion/ };

child_prints sub {
    my $loop = Linux::Event::Loop->new;
    my ($fired, $depth, $deepest, %refusals) = (0, 0, 0);
    my $callback = sub ($) {
        $fired++;
        $deepest = $depth if ++$depth > $deepest;
        $refusals{s/.*(nested too deeply).*/$1/sr} = 1 for exception(sub { $loop->turn(0) }) // ();
        $depth--;
    };
    timer($loop, $callback) for 1 .. 15_000;
    $loop->run_until_idle;
    print join ', ', $fired, $deepest, keys %refusals;
    },
    '15000, 1000, nested too deeply',
    'turn is refused past its depth, and no Timer is lost';

child_prints sub {
    my $loop = Linux::Event::Loop->new;
    pipe my $reader, my $writer or die "pipe: $!";
    my $left      = 15_000;
    my $close_one = sub (@) {
        return if !$left--;
        open my $copy, '>&', $writer or die "dup: $!";
        Linux::Event::IO::Pipe->new(loop => $loop, write_fh => $copy, on_close => __SUB__)->close;
    };
    $close_one->();
    $loop->run_until_idle;
    print $left;
}, -1, 'a chain of callbacks that methods run goes on in later turns';

done_testing;

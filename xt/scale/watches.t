#!/usr/bin/env perl
use v5.36;
use lib 't/lib';

use List::Util  qw(min shuffle);
use Local::Loop qw(ready_pair);
use Test::More;
use Time::HiRes qw(clock_gettime CLOCK_PROCESS_CPUTIME_ID);

srand 1;

sub cpu_seconds ($job, $size) {
    return min map {
        my $start = clock_gettime(CLOCK_PROCESS_CPUTIME_ID);
        $job->(Linux::Event::Loop->new, $size);
        clock_gettime(CLOCK_PROCESS_CPUTIME_ID) - $start;
    } 1 .. 3;
}

# Quadratic work would cost 100 times as much.
sub is_linear ($name, $size, $job) {
    return cmp_ok cpu_seconds($job, $size) / cpu_seconds($job, $size / 10), '<', 35, $name;
}

is_linear 'io handles on one descriptor', 20_000, sub ($loop, $size) {
    my ($near, $far) = ready_pair();
    my @handles = map {
        $loop->io($near, 'r', sub (@) { })
    } 1 .. $size;
    $loop->poll;
    $_->events('w') for @handles;
    $_->cancel for shuffle @handles;
};

is_linear 'watches closed before cancel, while a duplicate lives',
    min(4000, POSIX::sysconf(POSIX::_SC_OPEN_MAX) - 24), sub ($loop, $size) {
    my ($near, $far) = Local::Test::unix_pair();
    my @watches = map {
        $loop->watch(fd => POSIX::dup(fileno $near), read => sub ($) { })
    } 1 .. $size;
    my ($ready, $ready_far) = ready_pair();
    for my $watch (@watches) {
        my $fd = $watch->fd;
        $watch->cancel;
        POSIX::dup2(fileno $ready, $fd);
        my $orphan = $loop->watch(fd => $fd, read => sub ($) { });
        POSIX::close($fd);
        $orphan->cancel;
        $loop->poll;
    }
    };

done_testing;

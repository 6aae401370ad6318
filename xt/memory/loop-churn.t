#!/usr/bin/env perl
use v5.36;
use lib 't/lib';

use List::Util     qw(min);
use Local::Loop    qw(in_fork timer);
use Local::Sources qw(sources);
use Local::Test    qw(exception fd_count unix_pair);
use POSIX          ();
use Test::More;

# A leak of the smallest Perl value, 24 bytes, in each of 20,000 rounds would exceed this.
my $SLACK_BYTES = 384 * 1024;

sub resident_bytes () {
    open my $statm, '<', '/proc/self/statm' or die "statm: $!";
    return (split ' ', readline $statm)[1] * POSIX::sysconf(POSIX::_SC_PAGESIZE());
}

# $prepare returns the code for one round. It runs in a child, whose heap holds no other test's free space.
sub levels_off ($name, $rounds, $prepare) {
    local $Test::Builder::Level = $Test::Builder::Level + 1;
    my ($status, $output) = in_fork(sub {
        my $round = $prepare->();
        $round->() for 1 .. $rounds / 10;
        my ($descriptors, $bytes) = (fd_count(), resident_bytes());
        $round->() for 1 .. $rounds;
        print resident_bytes() - $bytes, ' bytes, ', fd_count() - $descriptors, ' descriptors';
    });
    my ($growth) = $output =~ /\A(-?\d+) bytes, 0 descriptors\z/;
    return ok(!$status && defined $growth && $growth < $SLACK_BYTES, $name) || diag "status $status: $output";
}

for my $source (sources()) {
    my $end = $source->{end};

    # Each TCP connection holds a port for a minute afterwards, and closing an inotify takes milliseconds.
    my $rounds =
          $source->{callback} eq 'on_attrib'          ? 500
        : $source->{callback} =~ /on_accept|on_ready/ ? 2_000
        : $source->{callback} eq 'on_data'            ? 40_000
        :                                               20_000;
    levels_off "$source->{name}: churn on one Loop", $rounds, sub {
        my $loop = Linux::Event::Loop->new;
        return sub {
            my $calls = 0;
            my $probe = $source->{start}->($loop, sub (@) { $calls++ });
            $loop->run_once until $calls;
            $probe->{object}->$end;
            $_->close for $loop->objects->@*;
        };
    };
    levels_off "$source->{name}: Loops dropped with it open", min($rounds, 2_000), sub {
        return sub {
            $source->{start}->(Linux::Event::Loop->new, sub { });
        };
    };
}

my ($near, $far) = unix_pair();
my %ROUND = (
    'watches' => sub ($loop) {
        $loop->watch(fh => $near, read => sub { })->cancel;
    },
    'replaced watches' => sub ($loop) { $loop->watch(fh => $near, data => []) },
    'io handles'       => sub ($loop) {
        $loop->io($near, 'r', sub { })->cancel;
    },
    'cancelled deferred calls' => sub ($loop) {
        $loop->defer(sub { })->cancel;
    },
    'cancelled Timers' => sub ($loop) {
        timer($loop, sub { }, after => 60)->cancel;
    },
    'refusals' => sub ($loop) {
        exception(sub {
            timer($loop, sub { }, colour => 1);
        });
    },
    'exceptions' => sub ($loop) {
        $loop->defer(sub { die "broken\n" });
        exception(sub { $loop->poll });
    },
);
for my $name (sort keys %ROUND) {
    levels_off "200,000 $name", 200_000, sub {
        my $loop = Linux::Event::Loop->new;
        return sub { $ROUND{$name}->($loop) };
    };
}

levels_off 'introspection', 20_000, sub {
    my $loop   = Linux::Event::Loop->new;
    my @probes = map {
        $_->{start}->($loop, sub { })
    } (sources())[0, 2, 3, 7];
    return sub { $loop->$_ for qw(why_alive census resources pressure stats); \@probes };
};

levels_off 'callbacks within one drive', 10, sub {
    my $loop = Linux::Event::Loop->new;
    my $left = 1;                        # so that the warm-up cannot make room for what a long drive piles up
    $loop->watch(fh => $near, write => sub ($) { $loop->stop if !--$left });
    return sub { $loop->run; $left = 50_000 };
};

done_testing;

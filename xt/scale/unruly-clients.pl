#!/usr/bin/env perl

# The clients of soak.t, on EV, so that they share no fault with the server. They check every echoed byte.
# After the given time they print "quiet" and wait for a line. Then they leave, and print their totals.

use v5.36;
use lib 't/lib';

use EV;
use List::Util     qw(min);
use Local::Sockets qw(dial);
use Local::Test    qw(reset_connection);

my ($ports, $count, $seconds) = @ARGV;
my @ports   = split /,/, $ports;
my $PERIOD  = 64 * 1000;
my $PATTERN = join('', map { sprintf "%063d\n", $_ } 1 .. 1000) x 3;
my $CHUNK   = 65_536;

alarm $seconds + 200;
srand 1;
STDOUT->autoflush(1);
my (@clients, %leaving);
my %total = map { $_ => 0 } qw(connections resets bytes);

sub join_in () {
    my $client = { socket => dial('127.0.0.1', $ports[rand @ports]), wanted => 0, sent => 0, received => 0 };
    $client->{socket}->blocking(0);
    $client->{reader} = EV::io($client->{socket}, EV::READ(), sub { hear($client) });
    $client->{writer} = EV::io_ns($client->{socket}, EV::WRITE(), sub { speak($client) });
    $total{connections}++;
    return $client;
}

sub speak ($client) {
    my $length = min($CHUNK, $client->{wanted} - $client->{sent});
    $client->{sent} += syswrite($client->{socket}, $PATTERN, $length, $client->{sent} % $PERIOD)
        // die "write: $!\n";
    return if $client->{sent} < $client->{wanted};
    $client->{writer}->stop;
    shutdown $client->{socket}, 1 if $leaving{$client};
}

sub hear ($client) {
    my $length = sysread($client->{socket}, my $bytes, $CHUNK) // die "read: $!\n";
    die "wrong bytes\n" if $bytes ne substr $PATTERN, $client->{received} % $PERIOD, $length;
    $client->{received} += $length;
    return                if $length;
    die "bytes missing\n" if !delete $leaving{$client} || $client->{received} != $client->{wanted};
    $total{bytes} += $client->{received};
    %$client = ();
}

sub say_lines ($client, $lines) { $client->{wanted} += 64 * $lines; $client->{writer}->start }
sub leave ($client) { $leaving{$client} = 1; say_lines($client, 1); $client->{reader}->start }

sub cut_off ($client) {
    my $socket = $client->{socket};
    %$client = ();
    reset_connection($socket);
    $total{resets}++;
}

# Floods without reading, until the server has to hold back.
sub stall ($client, $then) {
    $client->{reader}->stop;
    say_lines($client, 150_000);
    $client->{timer} = EV::timer(1 + rand 2, 0, sub { $then->($client) });
}

sub act () {
    my ($index, $die) = (int rand @clients, rand 1000);
    my $client = $clients[$index];
    return say_lines($client, $die < 2 ? 20_000 : 1 + int rand 20) if $die < 700;
    $clients[$index] = join_in();
    return leave($client)   if $die < 880;
    return cut_off($client) if $die < 999;
    $leaving{$client} = 0;
    stall($client, $die < 999.5 ? \&leave : sub ($client) { delete $leaving{$client}; cut_off($client) });
}

local $EV::DIED = sub { print $@; exit 1 };
@clients = map { join_in() } 1 .. $count;
EV::now_update();
my ($end, $beat) = (EV::now() + $seconds, EV::timer(0, 0.01, sub { act() for 1 .. 40 }));
EV::run(EV::RUN_ONCE()) while EV::now() < $end;
$beat->cb(sub { });

# Some stay stalled through the quiet time.
for my $client (@clients[0 .. 4]) { $client->{reader}->stop; say_lines($client, 300_000) }
EV::run(EV::RUN_ONCE()) while %leaving || EV::now() < $end + 1;
say 'quiet';
readline STDIN;

leave($_) for @clients;
EV::run(EV::RUN_ONCE()) while %leaving;
say join ' ', %total{qw(connections resets bytes)};

use v5.36;
use lib 't/lib';

use Linux::Event::IO::Sock::Stream;
use Linux::Event::TLS;
use Local::Certificates qw(self_signed);
use Local::Loop         ();
use Local::Test         qw(skip_under_valgrind unix_pair wait_for);
use Test::More;

skip_under_valgrind 'has a heap of its own';

my $identity = self_signed('localhost');
my $loop     = Linux::Event::Loop->new;

sub resident_kib () {
    open my $status, '<', '/proc/self/status' or die "status: $!";
    return (map { /\ARssAnon:\s*(\d+)/ } readline $status)[0];
}

# Returns both ends of each connection, once all handshakes are done.
sub connections ($count) {
    my ($ready, @streams) = (0);
    my @common = (loop => $loop, on_data => sub (@) { }, on_ready => sub ($) { $ready++ });
    for (1 .. $count) {
        my @roles = (
            Linux::Event::TLS->server(%$identity),
            Linux::Event::TLS->client(server_name => 'x', verify => 0)
        );
        push @streams, Linux::Event::IO::Sock::Stream->new(@common, fh => $_, transport => shift @roles)
            for unix_pair;
    }
    wait_for $loop, sub { $ready == @streams };
    return @streams;
}

my @warm  = connections(5);
my $idle  = resident_kib;
my @burst = connections(450);
my $busy  = resident_kib;

# The last connection stays, and keeps the top of the heap in use.
my @last = splice @burst, -2;
$_->close for splice @burst;
cmp_ok resident_kib() - $idle, '<', ($busy - $idle) / 2, 'most memory of a burst goes back to the system';
note "KiB: idle $idle, busy $busy, afterwards ", resident_kib;

done_testing;

use v5.36;

use Test::More;

use lib 't/lib';
use Linux::Event::IO::Sock::Dgram;
use Local::Await qw(kind_of outcome);
use Local::Loop  qw(warnings_of);
use Local::Test  qw(loop_sleeps refused wait_for);

my $loop = Linux::Event::Loop->new;

sub bound (@options) {
    my $dgram = Linux::Event::IO::Sock::Dgram->new(loop => $loop, host => '127.0.0.1', port => 0, @options);
    my $peer =
        IO::Socket::INET->new(Proto => 'udp', PeerAddr => '127.0.0.1', PeerPort => $dgram->local->port);
    return ($dgram, $peer // die $@);
}

subtest 'recv gives each packet and its sender, and a cancel loses none' => sub {
    my ($dgram, $peer) = bound(pull => 1);
    is outcome($loop, $dgram, recv => timeout => 0), 'failed: timeout/recv', 'a timeout';
    $peer->send($_) for qw(one two three);
    loop_sleeps($loop, 'while nobody asks, the Loop sleeps');
    my ($payload, $from) = outcome($loop, $dgram, 'recv');
    is_deeply [$payload, $from->port], ['one', $peer->sockport], 'the first';
    $dgram->recv(sub (@) { fail 'called' })->cancel;
    is + (outcome($loop, $dgram, 'recv'))[0], 'two', 'the second';
    $dgram->detach;
    $loop->run_once(0);
    is + (outcome($loop, $dgram, 'recv'))[0], 'three',               'what was read before detach';
    is outcome($loop, $dgram, 'recv'),        'failed: closed/recv', 'and no more';
};

subtest 'an oversized packet does not fail the read' => sub {
    my @errors;
    my ($dgram, $peer) =
        bound(pull => 1, max_datagram_size => 4, on_error => sub ($, $error) { push @errors, $error });
    $peer->send($_) for qw(oversized fits);
    is_deeply [(outcome($loop, $dgram, 'recv'))[0], map { $_->type } @errors], [qw(fits datagram_size)],
        'outcomes';
    $dgram->close;
};

subtest 'the read of a connected Dgram fails if nobody is there' => sub {
    my ($server) = bound(pull => 1);
    my @target   = (host => '127.0.0.1', port => $server->local->port);
    my $client   = Linux::Event::IO::Sock::Dgram->connect(loop => $loop, @target, pull => 1);
    $server->close;
    $client->send('hello');
    is_deeply [warnings_of sub { like outcome($loop, $client, 'recv'), qr{\Afailed: io/}, 'the Error' }], [],
        'no warning';
    $client->close;
};

subtest 'misuse is refused, and close fails the read' => sub {
    my ($dgram, undef, $error) = bound(pull => 1);
    $dgram->recv(sub ($failure) {
        $error = $failure;
    });
    refused sub {
        $dgram->recv(sub { });
    }, 'recv(): a read is already pending';
    $dgram->close;
    wait_for($loop, sub { $error });
    is kind_of($error), 'closed/recv', 'the Error';
    refused sub {
        bound(pull => 1, on_datagram => sub { });
    }, 'pull cannot be combined with on_datagram';
    refused sub {
        (bound(on_datagram => sub { }))[0]->recv(sub { });
    }, 'requires an object made with pull => 1';
};

done_testing;

use v5.36;

use Test::More;

use lib 't/lib';
use Local::Program;
use Local::Sockets qw(dial);
use Local::Test    qw(reset_connection run_perl);

sub chat_server (@options) { return Local::Program->perl('examples/chat-server.pl', @options) }

sub guest_of ($server) { return dial '127.0.0.1', $server->port }

sub hears ($guest, @lines) {
    local $Test::Builder::Level = $Test::Builder::Level + 1;
    is scalar readline($guest), "$_\n", $_ for @lines;
}

alarm 120;    # the reads below block

subtest 'the demo shows a chat, a heartbeat and an idle timeout' => sub {
    my ($status, $output) = run_perl('examples/chat-demo.pl');
    is $status, 0, 'it ends by itself, with success' or diag $output;
    like $output, qr/^bob +< guest1: Hello/m,        'one guest hears the other';
    like $output, qr/^alice +< \* heartbeat$/m,      'a heartbeat';
    like $output, qr/^bob +< \* idle for too long/m, 'an idle timeout';
};

subtest 'guests come, talk and go' => sub {
    my $server = chat_server('--heartbeat', 600);
    my $first  = guest_of($server);
    hears $first, '* welcome, guest1';
    my $second = guest_of($server);
    hears $second, '* welcome, guest2';
    hears $first,  '* guest2 joined';

    syswrite $second, "from telnet\r\n\nand more\n";
    hears $_, 'guest2: from telnet', 'guest2: and more' for $first, $second;

    syswrite $second, "/quit\ntoo late\n";
    hears $second, '* goodbye';
    is readline($second), undef, 'the server hangs up';
    hears $first, '* guest2 left';

    my $rambler = guest_of($server);
    syswrite $rambler, 'x' x 5000;
    hears $first, '* guest3 joined', '* guest3 left';

    my $vanishing = guest_of($server);
    hears $first, '* guest4 joined';
    reset_connection $vanishing;
    hears $first, '* guest4 left';

    syswrite $first, "last words\n";
    shutdown $first, 1;
    hears $first, 'guest1: last words';
    is readline($first), undef, 'a half-close gets its answer, then the end';
    is(($server->stop)[1], '', 'the server complained of nothing');
};

subtest 'bad options get the usage' => sub {
    my ($status, $output) = chat_server('--colour')->finish;
    isnt $status, 0, 'it fails';
    like $output, qr/^usage:/m, 'and says how to call it';
};

done_testing;

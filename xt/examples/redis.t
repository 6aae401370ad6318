use v5.36;

use File::Temp  qw(tempdir);
use Time::HiRes ();
use Test::More;

use lib 't/lib';
use Local::Program;
use Local::Sockets qw(bound_socket port_of);

use Linux::Event::Loop;

plan skip_all => 'redis-server is not installed' if !Local::Program->is_installed('redis-server');

require './examples/redis-client.pl';    ## no critic (RequireBarewordIncludes)

# Redis cannot choose a port itself, and another process may take ours first.
sub start_redis () {
    for (1 .. 5) {
        my $port   = port_of(bound_socket);
        my @config = ('--bind', '127.0.0.1', '--port', $port, '--save', '', '--dir', tempdir(CLEANUP => 1));
        my $server = Local::Program->start('redis-server', @config);
        while (defined(my $line = $server->line)) {
            return ($server, $port) if $line =~ /Ready to accept connections/i;
        }
    }
    die 'redis-server did not start';
}

my ($server, $port) = start_redis();
my $loop = Linux::Event::Loop->new;

sub run_client ($port, $commands) {
    return Local::Program->perl('examples/redis-client.pl', '--port', $port)->type($commands)->finish;
}

sub replies_to (@commands) {
    my ($redis, @replies) = connect_to_redis($loop, host => '127.0.0.1', port => $port);
    pipeline($redis, \@commands, sub ($reply) { push @replies, $reply })->get;
    $redis->close;
    return @replies;
}

subtest 'the program prints every kind of reply' => sub {
    my @dialogue = (
        ['SET greeting "hello there"', 'OK'],
        ['GET greeting',               'hello there'],
        ['GET missing',                '(nil)'],
        ['INCR greeting',              '(error) ERR value is not an integer or out of range'],
        ['RPUSH letters a b',          '2'],
        ['LRANGE missing 0 -1',        '[]'],
        ['BLPOP missing 0.01',         '(nil)'],
        ['MULTI',                      'OK'],
        ['LRANGE letters 0 -1',        'QUEUED'],
        ['MGET missing greeting',      'QUEUED'],
        ['EXEC',                       '[[a, b], [(nil), hello there]]'],
    );
    my ($status, $output) = run_client($port, join '', map { "$_->[0]\n" } @dialogue);
    is $output, join('', map { "$_->[1]\n" } @dialogue), 'in order';
    is $status, 0,                                       'and ends by itself';
};

subtest 'the program reports failures' => sub {
    my $refusing = bound_socket;
    for my $case (
        [port_of($refusing), "PING\n",       qr/\Aredis: connect: /],
        [$port,              "QUIT\nPING\n", qr/^redis: /m],
        [$port,              "GET \"open\n", qr/unbalanced quote/],
        )
    {
        my ($status, $output) = run_client($case->@[0, 1]);
        like $output, $case->[2], 'the reason';
        isnt $status, 0, 'a failing status';
    }
};

subtest '100,000 pipelined commands are answered in order' => sub {
    my @replies = replies_to(map { [INCR => 'counter'] } 1 .. 100_000);
    ok "@replies" eq join(' ', 1 .. 100_000), 'each got its own reply';
};

subtest 'large replies' => sub {
    my $value = join('', map { chr } 0 .. 255) x (1 << 17);
    ok((replies_to([SET => 'large', $value], [GET => 'large']))[1] eq $value, 'a binary string of 32 MiB');

    my (undef, $list) = replies_to([RPUSH => 'long', 1 .. 200_000], [LRANGE => 'long', 0, -1]);
    ok "@$list" eq join(' ', 1 .. 200_000), 'an array of 200,000';
};

subtest 'the commands of one turn reach the server together' => sub {
    my $reads =
        sub { (replies_to([INFO => 'stats']))[0] =~ /^total_reads_processed:(\d+)/m ? $1 : die 'no count' };
    my $before = $reads->();
    my $redis  = connect_to_redis($loop, host => '127.0.0.1', port => $port);
    my $send   = sub (@) {
        for (1 .. 100) {
            send_command($redis, 'PING');
            Time::HiRes::sleep(0.001);    # time for the server to read a command that left alone
        }
    };
    $redis->ready->on_done($send)->get;
    read_reply($redis)->get for 1 .. 100;
    cmp_ok $reads->() - $before, '<', 10, 'a hundred commands take the server a few reads';
    $redis->close;
};

done_testing;

use v5.36;

use Test::More;

use lib 't/lib';
use Local::Await   qw(pull_stream);
use Local::Loop    qw(in_fork);
use Local::Test    qw(fd_count);
use Local::Sockets qw(dial);
use Local::Usage   qw(memory_kib need_descriptors);

use Future::AsyncAwait;
use Linux::Event::IO::Sock::Listener;

# A leak of the smallest Perl value, 24 bytes, in each round would exceed this.
my ($ROUNDS, $SLACK_KIB) = (15_000, 300);

async sub lines ($stream, $count, @options) { await $stream->read_line(@options) while $count-- }

# Each returns the code for one round.
my %CHURN = (
    'one sub that suspends again and again' => sub ($loop, $stream, $far) {
        lines($stream, -1, timeout => 1000)->retain;
        return sub { syswrite $far, "x\n"; $loop->run_once };
    },
    'one sub that awaits Futures' => sub ($loop, @) {
        async sub () { await $loop->sleep(0) while 1 }
            ->()->retain;
        return sub { $loop->run_once };
    },
    'reads that lose a race' => sub ($loop, $stream, $) {
        return sub { Future->wait_any(lines($stream, 1), $loop->sleep(0))->get };
    },
    'reads that time out' => sub ($loop, $stream, $) {
        return sub { $stream->recv(timeout => 0)->failure };
    },
    'objects that close under their operations' => sub ($loop, @) {
        return sub {
            my ($stream, $far) = pull_stream($loop);
            my @futures = (lines($stream, 1), $stream->closed);
            $stream->close;
            $_->failure for @futures;
        };
    },
    'Loops that are dropped under suspended subs' => sub (@) {
        return sub {
            my $loop = Linux::Event::Loop->new;
            my ($stream, $far) = pull_stream($loop);
            lines($stream, 1)->retain;
            $loop->readable($far)->retain;
        };
    },
);

for my $name (sort keys %CHURN) {
    my ($status, $output) = in_fork(sub {
        my $loop  = Linux::Event::Loop->new;
        my $round = $CHURN{$name}->($loop, my @ends = pull_stream($loop));
        $round->() for 1 .. $ROUNDS / 10;
        my ($descriptors, $kib) = (fd_count(), memory_kib($$, 'VmRSS'));
        $round->() for 1 .. $ROUNDS;
        print memory_kib($$, 'VmRSS') - $kib, ' KiB, ', fd_count() - $descriptors, ' descriptors';
    });
    my ($growth) = $output =~ /\A(-?\d+) KiB, 0 descriptors\z/;
    ok(!$status && defined $growth && $growth < $SLACK_KIB, $name) or diag "status $status: $output";
}

# The clients wait in the backlog, so only the server's side is counted.
my ($status, $bytes) = in_fork(sub {
    my ($loop, $count, $started) = (Linux::Event::Loop->new, 2000, 0);
    need_descriptors(2 * $count + 100);
    my $task = async sub ($stream) {
        $started++;
        while (defined(my $line = await $stream->recv)) { $stream->send($line) }
    };
    my %place = (loop => $loop, host => '127.0.0.1', port => 0);
    my $listener =
        Linux::Event::IO::Sock::Listener->new(%place, stream => { task => $task, framer => 'Line' });
    my @clients = map { dial('127.0.0.1', $listener->port) } 1 .. $count;
    $loop->run_once;
    my ($first, $kib) = ($started, memory_kib($$, 'VmRSS'));
    $loop->run_once until $started == $count;
    print int 1024 * (memory_kib($$, 'VmRSS') - $kib) / ($count - $first);
});
ok !$status && $bytes =~ /\A\d+\z/ && $bytes < 8192,
    "an idle connection with a suspended task takes $bytes bytes";

done_testing;

use v5.36;

use List::Util qw(max);
use Test::More;

use lib 't/lib';
use Local::Program;
use Local::Sockets qw(dial);
use Local::Test    qw(fd_count loop_sleeps wait_for);
use Local::Usage   qw(memory_kib need_descriptors);

use Linux::Event::IO::Sock::Listener;
use Linux::Event::Loop;
use Linux::Event::Timer;

my $LISTENER    = 'Linux::Event::IO::Sock::Listener';
my $CONNECTIONS = 10_000;

need_descriptors($CONNECTIONS + 100);

# The far ends live in other processes, and use plain blocking sockets.
my $PRELUDE = <<'PERL';
    use v5.36;
    use lib 't/lib';
    use Local::Sockets qw(dial);
    my ($port, $count) = @ARGV;
PERL

my $CROWD = $PRELUDE . <<'PERL';
    my @sockets = map { dial '127.0.0.1', $port } 1 .. $count;
    while (my $order = readline STDIN) {
        if ($order eq "ping\n") {
            syswrite $_, "ping\n" for @sockets;
            readline($_) eq "pong\n" or die 'a wrong reply' for @sockets;
            syswrite $sockets[0], "all answered\n";
        }
        if ($order eq "half-close\n") { shutdown $_, 1 for @sockets }
    }
PERL

my $FLOOD = $PRELUDE . <<'PERL';
    my $socket = dial '127.0.0.1', $port;
    my $lines  = "flooding the server\n" x 10_000;
    1 while print {$socket} $lines;
PERL

my $CHURN = $PRELUDE . <<'PERL';
    for (1 .. $count / 50) {
        my @sockets = map { dial '127.0.0.1', $port } 1 .. 50;
        syswrite $_, "ping\nquit\n" for @sockets;
        join('', readline $_) eq "pong\n" or die 'a wrong reply' for @sockets;
    }
PERL

my %heard;
my ($timer_due, $lines_while_due) = (0, 0);

package Connection {
    use parent -norequire, 'Linux::Event::IO::Sock::Stream';
    use Linux::Event::Framer 'Line';

    sub stream_tuning ($class) { return (idle_timeout => 600) }

    sub on_message ($self, $line) {
        $heard{$line}++;
        $lines_while_due++  if Linux::Event::Timer->now >= $timer_due;
        $self->send('pong') if $line eq 'ping';
        $self->close        if $line eq 'quit';
    }
    sub on_eof ($self) { $heard{EOF}++ }
}

my $loop = Linux::Event::Loop->new;
my $listener =
    $LISTENER->new(loop => $loop, host => '127.0.0.1', port => 0, stream => { class => 'Connection' });

sub start ($source, @arguments) { return Local::Program->perl('-e', $source, $listener->port, @arguments) }
sub open_connections ()         { return scalar(my @open = $listener->connections) }
sub flood_lines ()              { return $heard{'flooding the server'} // 0 }

subtest '40,000 Streams of churn leave descriptors and memory level' => sub {
    my $churn = sub ($count) {
        my $clients = start($CHURN, $count);
        $heard{quit} = 0;
        for my $thousands (1 .. $count / 1000) {
            wait_for $loop, sub { $heard{quit} >= 1000 * $thousands };
        }
        is_deeply [$clients->finish], [0, ''], "$count clients were answered";
        return (fd_count, memory_kib($$, 'VmRSS'));
    };
    my ($descriptors,       $kib)       = $churn->(4_000);
    my ($descriptors_after, $kib_after) = $churn->(40_000);
    is $descriptors_after, $descriptors, 'descriptors';
    is $loop->count,       1,            'only the Listener is attached';
    cmp_ok $kib_after - $kib, '<', 512, 'memory grew by less than a scalar for each Stream';
    note 'it grew by ', $kib_after - $kib, ' KiB';
};

my $descriptors = fd_count;
my $accepted    = $listener->accepted;
my $crowd       = start($CROWD, $CONNECTIONS);

subtest 'an idle server with 10,000 connections sleeps' => sub {
    wait_for $loop, sub { $listener->accepted == $accepted + $CONNECTIONS };
    is open_connections(), $CONNECTIONS, 'all are open';
    loop_sleeps $loop;
};

subtest 'beside a flood, a 10 ms Timer keeps its beat and the others are served' => sub {
    my $flood = start($FLOOD);
    wait_for $loop, \&flood_lines;

    # A busy host makes a Timer late, but cannot make the Loop put other work first. So what
    # is judged is the count of flood lines handled between a deadline and its callback.
    my (@lateness, @overtaken);
    my $lines_before = flood_lines();
    my $timer        = Linux::Event::Timer->new(
        loop     => $loop,
        every    => 0.01,
        on_timer => sub ($self) {
            push @lateness,  Linux::Event::Timer->now - $timer_due;
            push @overtaken, $lines_while_due;
            ($timer_due, $lines_while_due) = ($self->deadline, 0);
            $loop->stop if @lateness == 200;
        },
    );
    ($timer_due, $lines_while_due) = ($timer->deadline, 0);
    $loop->run_for(60);
    $timer->cancel;

    my $lines_per_turn = 65_536 / length "flooding the server\n";
    is scalar @lateness, 200, 'the Timer kept firing';
    cmp_ok flood_lines() - $lines_before, '>', 10 * $lines_per_turn, 'while the flood was read';
    cmp_ok max(@overtaken), '<=', 3 * $lines_per_turn, 'never behind more than a few turns of it';
    note sprintf 'lateness: median %.2f ms, 99th percentile %.2f ms, worst %.2f ms; %d flood lines',
        (map { 1000 * $_ } (sort { $a <=> $b } @lateness)[100, 197, -1]), flood_lines() - $lines_before;

    $crowd->type("ping\n");
    ok wait_for($loop, sub { $heard{'all answered'} }), 'every other connection gets its reply';

    $flood->stop;
    wait_for $loop, sub { $heard{EOF} };
    $_->close for grep { $_->is_read_eof } $listener->connections;
};

subtest 'a server whose 10,000 peers have half-closed sleeps' => sub {
    $heard{EOF} = 0;
    $crowd->type("half-close\n");
    wait_for $loop, sub { $heard{EOF} >= $CONNECTIONS };
    loop_sleeps $loop;
    is $heard{EOF},        $CONNECTIONS, 'one on_eof each';
    is open_connections(), $CONNECTIONS, 'all are still open';
};

subtest 'drain closes them all' => sub {
    my $forced;
    $listener->drain(timeout => 0.01, on_done => sub ($listener, $count) { $forced = $count });
    wait_for $loop, sub { defined $forced };
    is $forced, $CONNECTIONS, 'and counts them';
    is_deeply [$crowd->finish], [0, ''], 'the clients saw nothing wrong';
    is fd_count, $descriptors - 1 + $loop->stats->{io_uring},
        "every descriptor is back, but for the Loop's ring";
};

done_testing;

package Bench::Counted;

# The workloads of count-instructions.pl. Each prepares itself, and returns the sub that is counted.

use v5.36;

use Exporter qw(import);
use Linux::Event::IO::Sock::Dgram;
use Linux::Event::IO::Sock::Stream;
use Linux::Event::Kernel::Timer;
use Linux::Event::Loop;
use List::Util qw(pairkeys);
use Socket     qw(AF_UNIX SOCK_STREAM);

our @EXPORT_OK = qw(workload_names);

my $calls;

package Bench::Counted::Timer {
    use parent -norequire, 'Linux::Event::Kernel::Timer';
    sub on_timer (@) { $calls++ }
}

package Bench::Counted::Raw {
    use parent -norequire, 'Linux::Event::IO::Sock::Stream';
    sub on_data ($stream, $bytes) { $calls++; $stream->write($bytes) }
}

package Bench::Counted::Lines {
    use parent -norequire, 'Linux::Event::IO::Sock::Stream';
    use Linux::Event::Framer 'Delimiter', "\n";
    sub on_message ($stream, $line) { $calls++; $stream->send($line) }
}

package Bench::Counted::Packets {
    use parent -norequire, 'Linux::Event::IO::Sock::Dgram';
    sub on_datagram ($socket, $bytes, $peer) { $calls++; $socket->send($bytes, to => $peer) }
}

sub run_until ($loop, $count) {
    $loop->run_once(-1) while $calls < $count;
    return;
}

sub timers ($loop) {
    return map { Bench::Counted::Timer->new(loop => $loop, after => 100 + rand 100) } 1 .. 1000;
}

sub pipes ($count) {
    return map { pipe my $reader, my $writer or die "pipe: $!"; [$reader, $writer] } 1 .. $count;
}

sub awaiting ($loop, $fh) {
    require Bench::Async;
    return Bench::Async::echo_lines($loop, $fh, \$calls);
}

# Both ends echo, so the first message goes back and forth. `$class` may be a sub that makes an end.
sub echoing ($class, $pairs, $message) {
    return sub ($loop, $count) {
        for (1 .. $pairs) {
            socketpair my $near, my $far, AF_UNIX, SOCK_STREAM, 0 or die "socketpair: $!";
            my ($first) =
                map { ref $class ? $class->($loop, $_) : $class->new(loop => $loop, fh => $_) } $near, $far;
            $first->write($message);
        }
        return sub { run_until($loop, $count) };
    };
}

my @WORKLOADS = (
    'timer-churn' => sub ($loop, $count) {
        timers($loop);
        return sub {
            Bench::Counted::Timer->new(loop => $loop, after => 100 + $_ * 37 % 100)->cancel for 1 .. $count;
        };
    },
    'timer-move' => sub ($loop, $count) {
        my @timers = timers($loop);
        return sub { $timers[$_ % @timers]->reschedule(after => 100 + $_ * 37 % 100) for 1 .. $count };
    },
    'timer-fire' => sub ($loop, $count) {
        return sub {
            Bench::Counted::Timer->new(loop => $loop, after => 0) for 1 .. $count;
            run_until($loop, $count);
        };
    },
    'watch-dispatch' => sub ($loop, $count) {
        for my $pipe (pipes(100)) {
            syswrite $pipe->[1], 'x';
            $loop->watch(fh => $pipe->[0], data => $pipe, read => sub { $calls++ });
        }
        return sub { run_until($loop, $count) };
    },
    'watch-churn' => sub ($loop, $count) {
        my @pipes = pipes(100);
        my $read  = sub { };
        return sub { $loop->watch(fh => $pipes[$_ % @pipes][0], read => $read)->cancel for 1 .. $count };
    },
    'stream-churn' => sub ($loop, $count) {
        return sub {
            for (1 .. $count) {
                socketpair my $near, my $far, AF_UNIX, SOCK_STREAM, 0 or die "socketpair: $!";
                Bench::Counted::Raw->new(loop => $loop, fh => $near)->close;
            }
        };
    },
    'set-deadline' => sub ($loop, $count) {
        socketpair my $near, my $far, AF_UNIX, SOCK_STREAM, 0 or die "socketpair: $!";
        my $stream = Bench::Counted::Raw->new(loop => $loop, fh => $near, data => $far);
        return sub { $stream->set_deadline(after => 100, operation => 'request') for 1 .. $count };
    },
    echo          => echoing('Bench::Counted::Raw',   50, 'x' x 64),
    lines         => echoing('Bench::Counted::Lines', 2,  scalar(('x' x 63 . "\n") x 50)),
    await         => echoing(\&awaiting,              50, 'x' x 63 . "\n"),
    'await-lines' => echoing(\&awaiting,              2,  scalar(('x' x 63 . "\n") x 50)),
    bulk          => echoing('Bench::Counted::Raw',   5,  'x' x 32_768),
    udp           => sub ($loop, $count) {
        my ($near, $far) =
            map { Bench::Counted::Packets->new(loop => $loop, host => '127.0.0.1', port => 0) } 1, 2;
        $near->send('x' x 64, to => $far->local) for 1 .. 25;
        return sub { run_until($loop, $count) };
    },
);

sub workload_names () { pairkeys @WORKLOADS }

sub run ($count, @names) {
    my %workload = @WORKLOADS;
    srand 1;
    for my $name (@names) {
        my $prepare = $workload{$name} or die "there is no workload '$name'\n";
        my $loop    = Linux::Event::Loop->new;
        my $work    = $prepare->($loop, $count);
        $calls = 0;
        my $marker = getppid;
        $work->();
        $marker = getppid;
    }
    return;
}

1;

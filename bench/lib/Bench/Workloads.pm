package Bench::Workloads;

# What the regression gate runs. Each workload is one process, and does the same work in every run.

use v5.36;

use Bench::Harness qw(cpu_seconds);
use List::Util     qw(pairkeys);
use Socket         qw(AF_UNIX SOCK_STREAM SOL_SOCKET SO_LINGER);

my ($STREAM, $LISTENER) = map { "Linux::Event::IO::Sock::$_" } qw(Stream Listener);
my $LINE  = 'x' x 63 . "\n";
my $BATCH = 64;

sub _pair () {
    socketpair my $near, my $far, AF_UNIX, SOCK_STREAM, 0 or die "socketpair: $!\n";
    return ($near, $far);
}

sub _echoing ($loop, $class, $message) {
    my ($near, $far) = _pair();
    ref $class ? $class->($loop, $near) : $class->new(loop => $loop, fh => $near);
    return sub {
        syswrite $far, $message;
        $loop->run_once;
        sysread $far, my $reply, length $message;
        die "a wrong reply\n" if $reply ne $message;
    };
}

sub _awaiting ($loop, $fh) {
    require Bench::Async;
    return Bench::Async::echo_lines($loop, $fh);
}

# `start` returns the code for one batch of `batch` operations. `count` is the operations in a timed sample.
# `needs` is a module that older builds lack.
my @WORKLOADS = (
    'timer-churn' => {
        count => 400_000,
        start => sub ($loop) {
            Bench::Native::timer(100 + $_ * 7919 % 10_000 / 100) for 1 .. 10_000;
            my @delays = map { 100 + $_ * 37 % $BATCH } 1 .. $BATCH;
            return sub { Bench::Native::churn(\@delays) };
        },
    },
    'timer-expire' => {
        count => 400_000,
        start => sub ($loop) {
            return
                sub { Bench::Native::Timer->new(loop => $loop, after => 0) for 1 .. $BATCH; $loop->run_once };
        },
    },
    'watch-register' => {
        count => 30_000,
        start => sub ($loop) {
            my ($ignore, @pair) = (sub ($) { }, _pair());
            return sub { $loop->watch(fh => $pair[0], read => $ignore)->cancel for 1 .. $BATCH };
        },
    },
    'watch-dispatch' => {
        count => 1_000_000,
        start => sub ($loop) {
            for (1 .. $BATCH) {
                my ($near, $far) = _pair();
                syswrite $far, 'x';
                $loop->watch(fh => $near, data => $far, read => sub ($) { });
            }
            return sub { $loop->run_once };
        },
    },
    'stream-lifecycle' => {
        count => 4_000,
        batch => 1,
        start => sub ($loop) {
            return sub {
                my ($near, $far) = _pair();
                Bench::Native::Echo->new(loop => $loop, fh => $near)->close;
            };
        },
    },
    'raw-throughput' => {
        count => 20_000,
        batch => 1,
        start => sub ($loop) { _echoing($loop, 'Bench::Native::Echo', 'x' x 16_384) },
    },
    'framed-throughput' => {
        count => 500_000,
        start => sub ($loop) { _echoing($loop, 'Bench::Native::Lines', $LINE x $BATCH) },
    },
    'await-resume' => {
        count => 20_000,
        batch => 1,
        needs => 'Linux/Event/_Operation/Read.pm',
        start => sub ($loop) { _echoing($loop, \&_awaiting, $LINE) },
    },
    'await-lines' => {
        count => 400_000,
        needs => 'Linux/Event/_Operation/Read.pm',
        start => sub ($loop) { _echoing($loop, \&_awaiting, $LINE x $BATCH) },
    },
    'connect-accept' => {
        count => 1_500,
        batch => 1,
        start => sub ($loop) {
            my $closed   = 0;
            my @recipe   = (stream => { class => 'Bench::Native::Echo', on_close => sub ($) { $closed++ } });
            my $listener = $LISTENER->new(loop => $loop, host => '127.0.0.1', port => 0, @recipe);

            # A reset leaves no port waiting.
            my $reset =
                sub ($self, $) { setsockopt $self->fh, SOL_SOCKET, SO_LINGER, pack 'ii', 1, 0; $self->close };
            return sub {
                $STREAM->connect(
                    loop    => $loop,
                    host    => '127.0.0.1',
                    port    => $listener->port,
                    on_data => $reset
                )->write($LINE);
                $loop->run_once until $closed;
                $closed = 0;
            };
        },
    },
    http => {
        needs => 'Linux/Event/Web/Server.pm',
        count => 40_000,
        batch => 1,
        start => sub ($loop) {
            require IO::Socket::INET;
            require Linux::Event::Web::Server;
            my $app = sub ($env) { [200, ['Content-Type' => 'text/plain'], ["Hello, $env->{PATH_INFO}\n"]] };
            my $server =
                Linux::Event::Web::Server->new(loop => $loop, host => '127.0.0.1', port => 0, app => $app);
            my $client = IO::Socket::INET->new('127.0.0.1:' . $server->port) or die "connect: $@\n";
            my $request =
                "GET /world?page=2 HTTP/1.1\r\nHost: localhost\r\nAccept: */*\r\nCookie: seen=1\r\n\r\n";
            $loop->run_once;
            return sub {
                syswrite $client, $request;
                $loop->run_once;
                sysread $client, my $reply, 4096;
                die "a wrong reply\n" if substr($reply, -14) ne "Hello, /world\n";
            };
        },
    },
);

sub names ()      { pairkeys @WORKLOADS }
sub count ($name) { _workload($name)->{count} }

sub can_run_on ($name, $build) {
    my $module = _workload($name)->{needs} // return 1;
    return !-d "$build/blib/lib" || -e "$build/blib/lib/$module";
}

sub _workload ($name) {
    return {@WORKLOADS}->{$name} // die "no workload '$name'; there are @{[ names() ]}\n";
}

# Plain Perl, whose time stands for the speed of this machine at this moment.
sub _yardstick () {
    my %tally;
    return cpu_seconds(sub { $tally{ $_ & 255 } += length "$_" for 1 .. 500_000 }) / 500_000;
}

# Prints the number of operations done, the CPU seconds for each, and the yardstick's.
sub main ($name, $count, $is_timed) {
    require Bench::Native;
    require Linux::Event::IO::Sock::Listener;
    my $workload = _workload($name);
    my ($batch, $size) = ($workload->{start}->(Linux::Event::Loop->default), $workload->{batch} // $BATCH);
    my $batches = int($count / $size) || 1;
    $batch->();
    my $seconds = cpu_seconds(sub { $batch->() for 1 .. $batches });
    say join ' ', $batches * $size, $seconds / ($batches * $size), $is_timed ? _yardstick() : 0;
}

1;

#!/usr/bin/env perl

# A web server whose workers share one Listener. A worker that dies is replaced. On TERM or INT,
# every request that has already arrived is answered before the server exits.
#
#     perl examples/prefork-server.pl --port 8000 --workers 4
#     curl http://127.0.0.1:8000/

use v5.36;

use Getopt::Long qw(GetOptions);
use Linux::Event::IO::Sock::Listener;
use Linux::Event::Kernel::Signal;
use Linux::Event::Kernel::Timer;
use Linux::Event::Loop;
use POSIX qw(WNOHANG);

my %option = (host => '127.0.0.1', port => 0, workers => 4, delay => 0.05, grace => 30);
die "usage: $0 [--host ADDRESS] [--port N] [--workers N] [--delay SECONDS] [--grace SECONDS]\n"
    if !GetOptions(\%option, qw(host=s port=i workers=i delay=f grace=f))
    || @ARGV
    || $option{workers} < 1
    || grep { $_ < 0 } @option{qw(delay grace)};

package Request {
    use parent 'Linux::Event::IO::Sock::Stream';
    use Linux::Event::Framer 'Delimiter', "\r\n\r\n";

    sub stream_tuning ($class) { return (max_buffer => 16_384, read_timeout => 30) }

    # The Timer stands for slow work, such as a query.
    sub on_message ($self, $head) {
        $self->pause_read;
        Linux::Event::Kernel::Timer->new(
            loop     => $self->loop,
            after    => $option{delay},
            on_timer => sub ($timer) { $self->answer("hello from worker $$\n") if !$self->is_closed },
        );
    }

    sub answer ($self, $body) {
        $self->end("HTTP/1.0 200 OK\r\nContent-Length: " . length($body) . "\r\n\r\n$body");
        $self->close_read;
    }

    sub on_eof ($self) { $self->close }
}

my $loop     = Linux::Event::Loop->new;
my $listener = Linux::Event::IO::Sock::Listener->new(
    loop                => $loop,
    host                => $option{host},
    port                => $option{port},
    max_accept_per_tick => 0,                        # so that one turn empties the backlog
    stream              => { class => 'Request' },
);
$listener->pause;                                    # only the workers accept

my (%workers, $is_stopping);

STDOUT->autoflush(1);
subscribe(CHLD           => \&reap_workers);
subscribe([qw(TERM INT)] => \&stop_workers);
say 'listening on ', $listener->host, ' port ', $listener->port;
start_worker(0) for 1 .. $option{workers};

$loop->run;                                          # goes on in each worker, as well as in the master

sub subscribe ($signals, $handler) {
    Linux::Event::Kernel::Signal->new(loop => $loop, signals => $signals, on_signal => $handler);
}

sub start_worker ($delay) {
    my $fork = sub ($timer) {
        return if $is_stopping;
        $loop->defer_fork(
            share     => [$listener],
            on_parent => sub ($pid) { $workers{$pid} = 1 },
            on_child  => \&become_worker,
            on_error  => sub ($message) {
                return if $is_stopping;
                warn "cannot start a worker: $message";
                start_worker(1);
            },
        );
    };
    Linux::Event::Kernel::Timer->new(loop => $loop, after => $delay, on_timer => $fork);
}

sub reap_workers (@) {
    while ((my $pid = waitpid -1, WNOHANG) > 0) {
        delete $workers{$pid} or next;
        say "worker $pid ended with status $?";
        start_worker(0.1);    # the pause keeps a worker that always dies from making us spin
    }
    $loop->stop if $is_stopping && !%workers;
}

sub stop_workers (@) {
    $is_stopping = 1;
    $listener->close;
    kill TERM => keys %workers;
    reap_workers();
}

# The child's Loop holds the Listener alone: the master's Signals and Timers are gone.
sub become_worker () {
    subscribe([qw(TERM INT)] => \&drain_worker);
    $listener->resume;
    say "worker $$ started";
}

# Closing the socket resets the clients in its backlog, so one last turn takes them in.
sub drain_worker (@) {
    return if $listener->is_terminal;
    $loop->turn(0);
    $listener->drain(timeout => $option{grace}, on_done => sub (@) { $loop->stop });
}

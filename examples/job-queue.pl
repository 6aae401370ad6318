#!/usr/bin/env perl

# A job queue. Each line that a client sends is a number to factor, and each answer is sent as soon as
# a worker has it. On TERM or INT, the jobs that were accepted are finished first.
#
#     perl examples/job-queue.pl --port 7000 --workers 4
#     echo 600851475143 | nc -N 127.0.0.1 7000

use v5.36;

use Getopt::Long qw(GetOptions);
use Linux::Event::IO::Sock::Listener;
use Linux::Event::Kernel::Signal;
use Linux::Event::Pool;

my %option = (host => '127.0.0.1', port => 0, workers => 4, timeout => 10);
die "usage: $0 [--host ADDRESS] [--port N] [--workers N] [--timeout SECONDS]\n"
    if !GetOptions(\%option, qw(host=s port=i workers=i timeout=f)) || @ARGV || $option{timeout} <= 0;

my $loop     = Linux::Event::Loop->new;
my $pool     = Linux::Event::Pool->new(loop => $loop, workers => $option{workers}, work => \&factors);
my $listener = Linux::Event::IO::Sock::Listener->new(
    loop => $loop,
    %option{qw(host port)},
    stream => {
        framer     => ['Line', max_frame => 100],
        on_ready   => sub ($client) { $client->data({}) },
        on_message => \&submit,
        on_eof     => \&close_if_done,
        on_close   => sub ($client) { $_->cancel for values(($client->data // {})->%*) },
    },
);
Linux::Event::Kernel::Signal->new(loop => $loop, signals => [qw(TERM INT)], on_signal => \&shut_down);

STDOUT->autoflush(1);
say 'listening on ', $listener->host, ' port ', $listener->port;
$loop->run;

# Runs in a worker, and may take as long as it likes.
sub factors ($number) {
    die "not a number from 2 to 18 digits\n" if $number !~ /\A[0-9]{1,18}\z/ || $number < 2;
    use integer;
    my @factors;
    for (my $divisor = 2; $divisor * $divisor <= $number; $divisor++) {
        while ($number % $divisor == 0) {
            push @factors, $divisor;
            $number /= $divisor;
        }
    }
    return @factors, $number > 1 ? $number : ();
}

# A client's data holds its unfinished jobs.
sub submit ($client, $number) {
    state $last_id = 0;
    my ($jobs, $id) = ($client->data, ++$last_id);
    $jobs->{$id} = $pool->call(
        [$number],
        timeout => $option{timeout},
        sub ($error, @factors) {
            delete $jobs->{$id};
            $client->send($error ? "$number: error: " . ($error =~ s/\n//gr) : "$number: @factors");
            close_if_done($client);
        }
    );
}

sub close_if_done ($client) {
    $client->close_when_sent if !$client->data->%* && ($client->is_read_eof || $listener->is_terminal);
}

sub shut_down (@) {
    return if $listener->is_terminal;
    my @clients = $listener->connections;
    $listener->drain(
        timeout => 2 * $option{timeout},
        on_done => sub (@) {
            $pool->close(sub (@) { $loop->stop });
        }
    );
    for my $client (@clients) {
        $client->pause_read;
        close_if_done($client);
    }
}

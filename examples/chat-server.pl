#!/usr/bin/env perl

# A chat room. Every line from one guest goes to all; `/quit` leaves.
#
#     perl examples/chat-server.pl --port 7000
#     nc 127.0.0.1 7000

use v5.36;

use Getopt::Long qw(GetOptions);
use Linux::Event::IO::Sock::Listener;
use Linux::Event::Loop;

package Guest {
    use parent 'Linux::Event::IO::Sock::Stream';
    use Linux::Event::Framer 'Line';

    my %present;
    my $arrivals = 0;

    sub stream_tuning ($class) {
        return (
            max_buffer        => 4096,       # the longest line
            max_pending_bytes => 1 << 20,    # a guest who stops reading is dropped
            write_coalescing  => 'turn',     # one write per guest, however many spoke in this turn
        );
    }

    sub broadcast ($class, $line) {
        my @guests = values %present;        # a copy, since a failed send removes its guest
        $_->send($line) for @guests;
    }

    sub on_ready ($self) {
        $self->{name} = 'guest' . ++$arrivals;
        Guest->broadcast("* $self->{name} joined");
        $present{ $self->{name} } = $self;
        $self->send("* welcome, $self->{name}");
    }

    # An empty line says nothing, but shows that the guest is still there.
    sub on_message ($self, $line) {
        return                                   if !$present{ $self->{name} };
        return $self->leave->end("* goodbye\n")  if $line eq '/quit';
        Guest->broadcast("$self->{name}: $line") if length $line;
    }

    sub on_error ($self, $error) {
        return if $error->type ne 'timeout' || !$present{ $self->{name} };
        $self->leave->end("* idle for too long, goodbye\n");
    }

    sub on_eof   ($self) { $self->leave->end }
    sub on_close ($self) { $self->leave }

    sub leave ($self) {
        Guest->broadcast("* $self->{name} left") if delete $present{ $self->{name} };
        return $self;
    }
}

package Heartbeat {
    use parent 'Linux::Event::Timer';

    sub on_timer ($self) { Guest->broadcast('* heartbeat') }
}

my %option = (host => '127.0.0.1', port => 0, heartbeat => 30, idle => 300);
die "usage: $0 [--host ADDRESS] [--port N] [--heartbeat SECONDS] [--idle SECONDS]\n"
    if !GetOptions(\%option, qw(host=s port=i heartbeat=f idle=f)) || @ARGV;

my $loop     = Linux::Event::Loop->new;
my $listener = Linux::Event::IO::Sock::Listener->new(
    loop => $loop,
    host => $option{host},
    port => $option{port},

    # idle_timeout would count our own heartbeats as activity.
    stream => { class => 'Guest', tuning => { read_timeout => $option{idle} } },
);
Heartbeat->new(loop => $loop, every => $option{heartbeat});

STDOUT->autoflush(1);
say 'listening on ', $listener->host, ' port ', $listener->port;
$loop->run;

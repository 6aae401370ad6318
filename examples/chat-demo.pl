#!/usr/bin/env perl

# Starts chat-server.pl on a free loopback port and sends in two guests. Alice answers
# each heartbeat and stays; Bob falls silent, and the server's idle timeout removes him.

use v5.36;

use FindBin qw($RealBin);
use Linux::Event::Loop;

package Visitor {
    use parent 'Linux::Event::IO::Sock::Stream';
    use Linux::Event::Framer 'Line';

    sub speak ($self, $line) {
        printf "%-5s > %s\n", $self->data, $line;
        $self->send($line);
    }

    sub heard ($self, $pattern) {
        return scalar grep { $_ =~ $pattern } $self->{heard}->@*;
    }

    sub on_message ($self, $line) {
        printf "%-5s < %s\n", $self->data, $line;
        push $self->{heard}->@*, $line;
        $self->send('') if $line eq '* heartbeat' && $self->{attentive};
    }

    sub on_eof ($self) {
        printf "%-5s   (the server closed the connection)\n", $self->data;
        $self->close;
    }

    sub on_error ($self, $error) { die $self->data, ": $error\n" }
}

my $loop = Linux::Event::Loop->new;

sub expect ($what, $has_happened) {
    my $limit = time + 30;
    until ($has_happened->()) {
        die "gave up waiting for $what\n" if time > $limit;
        $loop->run_once(100);
    }
}

sub arrive ($name, $port) {
    my $visitor = Visitor->connect(loop => $loop, host => '127.0.0.1', port => $port, data => $name);
    $visitor->{attentive} = 1;
    expect "a welcome for $name", sub { $visitor->heard(qr/welcome/) };
    return $visitor;
}

sub converse ($port) {
    my ($alice, $bob) = map { arrive($_, $port) } qw(alice bob);

    $alice->speak('Hello, is anyone there?');
    expect 'the question to reach bob', sub { $bob->heard(qr/anyone there/) };
    $bob->{attentive} = 0;
    $bob->speak('Yes, but I am falling asleep.');
    expect 'the answer to reach alice', sub { $alice->heard(qr/falling asleep/) };

    expect 'a heartbeat',       sub { $alice->heard(qr/heartbeat/) };
    expect 'the idle timeout',  sub { $bob->heard(qr/idle for too long/) && $bob->is_closed };
    expect 'news of his going', sub { $alice->heard(qr/left/) };

    $alice->{attentive} = 0;
    $alice->speak('/quit');
    expect 'the server to see alice out', sub { $alice->heard(qr/goodbye/) && $alice->is_closed };
}

STDOUT->autoflush(1);
my @perl = ($^X, map { "-I$_" } grep { !ref } @INC);
my $pid  = open my $server, '-|', @perl, "$RealBin/chat-server.pl", qw(--heartbeat 0.7 --idle 2.5)
    or die "cannot start the chat server: $!\n";

my $succeeded = eval {
    my ($port) = (readline($server) // '') =~ /port (\d+)$/ or die "the chat server did not start\n";
    say "The chat server is on 127.0.0.1 port $port: heartbeat every 0.7 s, idle timeout 2.5 s.\n";
    converse($port);
    1;
};
my $failure = $@;

kill TERM => $pid;
close $server;
die "The demo failed: $failure" if !$succeeded;
say "\nThe demo passed: two guests talked, heartbeats arrived, and the idle guest timed out.";

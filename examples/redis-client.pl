#!/usr/bin/env perl

# A pipelining Redis client. It sends every command on standard input without waiting
# for an answer, and prints one line for each reply. It needs Future::AsyncAwait.
#
#     printf 'SET greeting "hello there"\nGET greeting\n' | perl examples/redis-client.pl --port 6379

use v5.36;

use Future::AsyncAwait;
use Getopt::Long qw(GetOptions);
use Linux::Event::IO::Sock::Stream;
use Linux::Event::Loop;
use Text::ParseWords qw(shellwords);

# The commands of one turn leave in one system call, and a string may be as large as Redis allows.
my %TUNING = (write_coalescing => 'turn', max_buffer => 512 << 20);

sub connect_to_redis ($loop, %server) {
    return Linux::Event::IO::Sock::Stream->connect(loop => $loop, %server, pull => 1, tuning => \%TUNING);
}

sub send_command ($redis, @words) {
    return $redis->write(join '', '*' . @words . "\r\n", map { '$' . length() . "\r\n$_\r\n" } @words);
}

# A RESP2 reply becomes a string, a number, undef, an array reference or { error => TEXT }.
async sub read_reply ($redis) {
    my $line = await($redis->read_until("\r\n")) // die "the server closed the connection\n";
    my ($type, $text) = unpack 'a a*', $line;
    return $text              if $type eq '+';
    return { error => $text } if $type eq '-';
    return 0 + $text          if $type eq ':' && $text =~ /\A[-+]?\d+\z/;

    die "not a RESP2 reply: $line\n" if $line !~ /\A[\$*](?:-1|\d+)\z/;
    return undef                     if $text == -1;
    if ($type eq '*') {
        my @items;
        push @items, await read_reply($redis) while @items < $text;
        return \@items;
    }

    my $string = await $redis->read_exactly($text);
    my $ending = await $redis->read_exactly(2);
    die "not a RESP2 reply: CR LF is missing\n" if ($ending // '') ne "\r\n";
    return $string;
}

# Redis answers in order, so all the commands can leave before the first reply is read.
async sub pipeline ($redis, $commands, $on_reply) {
    send_command($redis, @$_) for @$commands;
    for (my $left = @$commands; $left > 0; $left--) {
        $on_reply->(await read_reply($redis));
    }
}

sub show ($reply) {
    return '(nil)'                   if !defined $reply;
    return $reply                    if !ref $reply;
    return "(error) $reply->{error}" if ref $reply eq 'HASH';
    return '[' . join(', ', map { show($_) } @$reply) . ']';
}

sub main () {
    my %server = (host => '127.0.0.1', port => 6379);
    die "usage: $0 [--host HOST] [--port N] < COMMANDS\n"
        if !GetOptions(\%server, qw(host=s port=i)) || @ARGV;

    my @commands = map { [shellwords($_)] } grep { /\S/ } readline STDIN;
    die "a command has an unbalanced quote\n" if grep { !@$_ } @commands;
    return if !@commands;

    my $redis   = connect_to_redis(Linux::Event::Loop->default, %server);
    my $failure = pipeline($redis, \@commands, sub ($reply) { say show($reply) })->failure // return;
    die 'redis: ' . ("$failure" =~ s/\n?\z/\n/r);
}

main() if !caller;

1;

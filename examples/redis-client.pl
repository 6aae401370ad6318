#!/usr/bin/env perl

# A pipelining Redis client. It sends every command on standard input without waiting
# for an answer, and prints one line for each reply.
#
#     printf 'SET greeting "hello there"\nGET greeting\n' | perl examples/redis-client.pl --port 6379

use v5.36;

use Getopt::Long qw(GetOptions);
use Linux::Event::Loop;
use Text::ParseWords qw(shellwords);

# RESP2 replies become strings, numbers, undef, array references and { error => TEXT }.
# The parser keeps its place between reads, so no byte is looked at again.
package ReplyParser {
    sub new ($class) { return bless { input => '', searched => 0, open_arrays => [] }, $class }

    # Returns the replies that these bytes complete.
    sub feed ($self, $bytes) {
        $self->{input} .= $bytes;
        my @replies;
        while (my ($value) = $self->next_value) {
            push @replies, $self->nest($value);
        }
        return @replies;
    }

    # Returns a value that holds no other, or nothing if more input is needed.
    sub next_value ($self) {
        until (defined $self->{bulk_length}) {
            my ($type, $text) = unpack 'a a*', $self->next_line // return;
            return $text              if $type eq '+';
            return { error => $text } if $type eq '-';
            return 0 + $text          if $type eq ':' && $text =~ /\A[-+]?\d+\z/;

            die "not a RESP2 reply: $type$text\n" if "$type$text" !~ /\A[\$*](?:-1|\d+)\z/;
            return undef                          if $text == -1;
            return []                             if $type eq '*' && $text == 0;

            if ($type eq '*') { push $self->{open_arrays}->@*, { size => $text, items => [] } }
            else              { $self->{bulk_length} = $text }
        }
        return if length $self->{input} < $self->{bulk_length} + 2;
        return $self->take(delete $self->{bulk_length});
    }

    sub next_line ($self) {
        my $newline = index $self->{input}, "\n", $self->{searched};
        $self->{searched} = $newline < 0 ? length $self->{input} : 0;
        return $newline < 0 ? undef : $self->take($newline - 1);
    }

    sub take ($self, $length) {
        my $bytes = substr $self->{input}, 0, $length, '';
        die "not a RESP2 reply: CR LF is missing\n" if substr($self->{input}, 0, 2, '') ne "\r\n";
        return $bytes;
    }

    # Puts a value into the arrays that are being read. Returns the reply once it is whole.
    sub nest ($self, $value) {
        while (my $array = $self->{open_arrays}[-1]) {
            return if push($array->{items}->@*, $value) < $array->{size};
            $value = pop($self->{open_arrays}->@*)->{items};
        }
        return $value;
    }
}

package RedisClient {
    use parent 'Linux::Event::IO::Sock::Stream';

    # The commands of one turn leave in one system call.
    sub stream_tuning ($class) { return (write_coalescing => 'turn') }

    # Redis answers in order, so a queue of callbacks matches replies to commands.
    sub command ($self, $words, $on_reply) {
        push $self->{waiting}->@*, $on_reply;
        return $self->write(join '', '*' . @$words . "\r\n", map { '$' . length() . "\r\n$_\r\n" } @$words);
    }

    sub on_data ($self, $bytes) {
        for my $reply (($self->{parser} //= ReplyParser->new)->feed($bytes)) {
            my $on_reply = shift $self->{waiting}->@* or die "redis: a reply that no command asked for\n";
            $on_reply->($reply);
        }
    }

    sub on_eof ($self) {
        $self->close;
        die "redis: the server closed the connection\n" if $self->{waiting} && $self->{waiting}->@*;
    }

    sub on_error ($self, $error) { die "redis: $error\n" }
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
    my $unanswered = @commands or return;

    my $loop  = Linux::Event::Loop->new;
    my $redis = RedisClient->connect(loop => $loop, %server);
    my $print = sub ($reply) {
        say show($reply);
        $redis->close if !--$unanswered;
    };
    $redis->command($_, $print) for @commands;
    $loop->run_until_idle;
}

main() if !caller;

1;

package Bench::Async;

# The jobs that use `await`. Only they need Future::AsyncAwait.

use v5.36;

use Future::AsyncAwait;
use Linux::Event::IO::Sock::Stream;

my $echo = async sub ($stream, $counter) {
    while (defined(my $line = await $stream->recv)) { $$counter++; $stream->send($line) }
};

sub echo_lines ($loop, $fh, $counter = \my $unused) {
    my $stream = Linux::Event::IO::Sock::Stream->new(
        loop   => $loop,
        fh     => $fh,
        pull   => 1,
        framer => [Delimiter => "\n"]
    );
    $echo->($stream, $counter);
    return $stream;
}

1;

# Input that is put back into a handle reaches its next reader.

use v5.36;

use Test::More;

use lib 't/lib';
use Local::Test qw(unix_pair wait_for);

use Linux::Event::IO::Sock::Stream;
use Linux::Event::Loop;
use Linux::Event::_Core::Handles qw(unread);

my %READERS = (
    readline => sub ($handle) { join '', readline $handle },
    read     => sub ($handle) { read $handle, my $bytes, 1e6; $bytes },
    Stream   => sub ($handle) {
        my ($loop, $bytes, $is_over) = (Linux::Event::Loop->new, '');
        Linux::Event::IO::Sock::Stream->new(
            loop    => $loop,
            fh      => $handle,
            on_data => sub ($, $more) { $bytes .= $more },
            on_eof  => sub ($) { $is_over = 1 },
        );
        wait_for($loop, sub { $is_over });
        return $bytes;
    },
);

for my $name (sort keys %READERS) {
    for my $lines (1, 50_000) {
        my ($near, $far) = unix_pair();
        syswrite $far, "taken\nbuffered\n";
        readline $near;
        syswrite $far, "in the kernel\n";
        close $far;
        my $bytes = join '', map { "$_\n" } 1 .. $lines;
        unread($near, $bytes);
        system $^X, '-e1';    # flushes every handle
        ok $READERS{$name}->($near) eq "${bytes}buffered\nin the kernel\n",
            "$name gets $lines lines in order";
    }
}

done_testing;

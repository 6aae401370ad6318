#!/usr/bin/env perl
use v5.36;
use lib 't/lib';

use Local::Test qw(run_perl);
use Test::More;

my $SERVER = <<~'PERL';
    use v5.36;
    use Scalar::Util qw(tainted);
    use Socket qw(AF_UNIX SOCK_DGRAM);
    use Linux::Event::IO::Pipe;
    use Linux::Event::IO::Sock::Dgram;
    use Linux::Event::IO::Sock::Listener;
    use Linux::Event::IO::Sock::Stream;
    use Linux::Event::Kernel::Timer;
    use Linux::Event::Loop;
    package Lines {
        use parent 'Linux::Event::IO::Sock::Stream';
        use Linux::Event::Framer Delimiter => "\n";
    }
    my ($loop, %seen) = Linux::Event::Loop->new;
    sub note ($name, $input) { $seen{$name} = tainted($input) ? 'tainted' : 'clean' }
    sub frame  ($stream, $line)   { note(frame => $line); $stream->send('reply') }
    sub bytes  ($stream, $bytes)  { note(bytes => $bytes) }
    sub long   ($pipe, $bytes)    { note(long => $bytes) }
    sub packet ($, $payload, @)   { note(packet => $payload) }
    sub timer  ($)                { note(timer => 'constant') }

    my $listener = Linux::Event::IO::Sock::Listener->new(
        loop => $loop, host => '127.0.0.1', port => 0, stream => { class => 'Lines', on_message => \&frame });
    Linux::Event::IO::Sock::Stream->connect(
        loop => $loop, host => '127.0.0.1', port => $listener->port, on_data => \&bytes)->write("request\n");
    pipe my $reader, my $writer or die "pipe: $!";
    syswrite $writer, 'x' x 4096;
    Linux::Event::IO::Pipe->new(loop => $loop, read_fh => $reader, on_data => \&long);
    socketpair my $near, my $far, AF_UNIX, SOCK_DGRAM, 0 or die "socketpair: $!";
    syswrite $far, 'x';
    Linux::Event::IO::Sock::Dgram->new(loop => $loop, fh => $near, on_datagram => \&packet);
    Linux::Event::Kernel::Timer->new(loop => $loop, after => 0, on_timer => \&timer);
    $loop->turn(undef) until keys %seen == 5;
    print join ' ', map { "$_=$seen{$_}" } sort keys %seen;
    PERL

is_deeply [run_perl('-T', '-e', $SERVER)],
    [0, 'bytes=tainted frame=tainted long=tainted packet=tainted timer=clean'], 'under -T, input is tainted';

{
    local $ENV{PERL5DB} = '{ package DB; sub DB { } sub sub { $DB::calls{$DB::sub}++; &$DB::sub } }';
    my $report = 'print "; ", join " ", grep { $DB::calls{"main::$_"} } sort keys %seen';
    is_deeply [run_perl('-d', '-e', "$SERVER; $report")],
        [0, 'bytes=clean frame=clean long=clean packet=clean timer=clean; bytes frame long packet timer'],
        'under -d, DB::sub sees each callback';
}

done_testing;

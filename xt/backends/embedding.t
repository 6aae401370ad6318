use v5.36;

use Test::More;

use lib 't/lib';
use Local::Test qw(in_child);

# How each host watches $fh, runs, and stops. None of them uses one of our back ends here.
my %host = (
    EV => <<~'PERL',
        use EV;
        my $watcher = EV::io $loop->poll_fd, EV::READ, $poll;
        my $timer   = EV::timer 0.01, 0, $begin;
        $stop = sub { EV::break };
        EV::run;
        PERL
    AnyEvent => <<~'PERL',
        use AnyEvent;
        use AnyEvent::Loop;
        my $watcher = AE::io $loop->poll_fd, 0, $poll;
        my $timer   = AE::timer 0.01, 0, $begin;
        ($stop = AE::cv)->recv;
        PERL
    'IO::Async' => <<~'PERL',
        use IO::Async::Loop::Epoll;
        my $host = IO::Async::Loop::Epoll->new;
        $host->watch_io(handle => $fh, on_read_ready => $poll);
        $host->watch_time(after => 0.01, code => $begin);
        $stop = sub { $host->stop };
        $host->run;
        PERL
    Mojo => <<~'PERL',
        use Mojo::Reactor::Poll;
        my $host = Mojo::Reactor::Poll->new;
        $host->io($fh => $poll)->watch($fh, 1, 0);
        $host->timer(0.01 => $begin);
        $stop = sub { $host->stop };
        $host->start;
        PERL
);

# The work begins in a callback of the host, while our Loop is asleep.
my $guest = <<~'PERL';
    use Linux::Event::IO::Sock::Listener;
    use Linux::Event::Kernel::Timer;
    use Linux::Event::Loop;

    my $loop = Linux::Event::Loop->new;
    open my $fh, '<&', $loop->poll_fd or die "dup: $!";
    my ($idle_polls, $stop) = 0;
    my $poll     = sub (@) { $loop->poll or $idle_polls++ };
    my $listener = Linux::Event::IO::Sock::Listener->new(
        loop   => $loop,
        host   => '127.0.0.1',
        port   => 0,
        stream => { on_data => sub ($stream, $bytes) { $stream->write(uc $bytes) } },
    );
    my $connect = sub ($) {
        print 'timer ';
        Linux::Event::IO::Sock::Stream->connect(
            loop    => $loop,
            host    => '127.0.0.1',
            port    => $listener->port,
            on_data => sub ($, $bytes) { print "$bytes, $idle_polls idle polls"; $stop->() },
        )->write('echo');
    };
    my $begin = sub (@) {
        $loop->defer(sub {
            print 'deferred ';
            Linux::Event::Kernel::Timer->new(loop => $loop, after => 0.02, on_timer => $connect);
        });
    };
    PERL

is_deeply [in_child($guest . $host{$_})], [0, 'deferred timer ECHO, 0 idle polls'], "a Loop runs inside $_"
    for sort keys %host;

done_testing;

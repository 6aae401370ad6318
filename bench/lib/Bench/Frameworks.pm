package Bench::Frameworks;

# The same small jobs in each framework's own idiom. A process can choose a back end only once, so
# nothing is loaded before `select`.

use v5.36;

use Exporter   qw(import);
use List::Util qw(pairkeys);

our @EXPORT_OK = qw(framework framework_names);

sub never (@) { die "a distant timer fired\n" }

sub expect ($chosen, $wanted) { $chosen eq $wanted or die "wanted $wanted, but got $chosen\n" }

sub select_io_async ($backend) {
    require IO::Async::Loop;
    local $ENV{IO_ASYNC_LOOP} = $backend;
    expect(ref IO::Async::Loop->new, "IO::Async::Loop::$backend");
}

sub echo_with_futures ($socket) {
    Future::IO->sysread($socket, 65_536)->on_done(sub ($bytes = undef) {
        return if !defined $bytes;
        Future::IO->syswrite($socket, $bytes)->on_done(sub ($) { echo_with_futures($socket) })->retain;
    })->retain;
}

my @FRAMEWORKS = (
    AnyEvent => {
        rival  => 'EV',
        select => sub ($backend) {
            local $ENV{PERL_ANYEVENT_MODEL} = $backend;
            require AnyEvent::Handle;
            expect(AnyEvent::detect(), "AnyEvent::Impl::$backend");
        },
        echo => sub (@sockets) {
            my $on_read = sub ($handle) { $handle->push_write(substr $handle->{rbuf}, 0, 65_536, '') };
            my @handles = map { AnyEvent::Handle->new(fh => $_, on_read => $on_read, on_eof => sub { }) } @sockets;
            AnyEvent->condvar->recv;
        },
        timer => sub ($delay) { AE::timer($delay, 0, \&never) },
        churn => sub ($delays) {
            for (@$delays) { my $watcher = AE::timer($_, 0, \&never) }
        },
    },
    'IO::Async' => {
        rival  => 'Epoll',
        select => \&select_io_async,
        echo   => sub (@sockets) {
            require IO::Async::Stream;
            my $loop    = IO::Async::Loop->new;
            my $on_read = sub ($stream, $buffer, $) { $stream->write($$buffer); $$buffer = ''; 0 };
            $loop->add(IO::Async::Stream->new(handle => $_, on_read => $on_read, autoflush => 1)) for @sockets;
            $loop->run;
        },
        timer => sub ($delay) { IO::Async::Loop->new->watch_time(after => $delay, code => \&never) },
        churn => sub ($delays) {
            my $loop = IO::Async::Loop->new;
            $loop->unwatch_time($loop->watch_time(after => $_, code => \&never)) for @$delays;
        },
    },
    Mojo => {
        rival  => 'EV',
        select => sub ($backend) {
            local $ENV{MOJO_REACTOR} = "Mojo::Reactor::$backend";
            require Mojo::IOLoop;
            expect(ref Mojo::IOLoop->singleton->reactor, "Mojo::Reactor::$backend");
        },
        echo => sub (@sockets) {
            for my $stream (map { Mojo::IOLoop::Stream->new($_) } @sockets) {
                $stream->on(read => sub ($stream, $bytes) { $stream->write($bytes) });
                Mojo::IOLoop->stream($stream);
            }
            Mojo::IOLoop->start;
        },
        timer => sub ($delay) { Mojo::IOLoop->timer($delay => \&never) },
        churn => sub ($delays) {
            my $reactor = Mojo::IOLoop->singleton->reactor;
            $reactor->remove($reactor->timer($_ => \&never)) for @$delays;
        },
    },
    'Future::IO' => {
        rival  => 'Epoll',
        select => sub ($backend) {
            require Future::IO;
            return require Future::IO::Impl::LinuxEvent if $backend eq 'LinuxEvent';
            select_io_async($backend);
            require Future::IO::Impl::IOAsync;
        },
        echo => sub (@sockets) {
            echo_with_futures($_) for @sockets;
            Future::IO->sleep(3600)->get;
        },
        timer => sub ($delay) { Future::IO->sleep($delay) },
        churn => sub ($delays) { Future::IO->sleep($_)->cancel for @$delays },
    },
);

sub framework_names () { pairkeys @FRAMEWORKS }

sub framework ($name) {
    return {@FRAMEWORKS}->{$name} // die "no framework '$name'; there are @{[framework_names()]}\n";
}

1;

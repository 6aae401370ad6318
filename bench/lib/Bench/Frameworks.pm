package Bench::Frameworks;

# The same small jobs in each framework's own idiom. A process can choose a back end only once, so
# nothing is loaded before `select`.

use v5.36;

use Exporter   qw(import);
use List::Util qw(pairkeys);

our @EXPORT_OK = qw(framework framework_names);

sub never (@) { die "a distant timer fired\n" }

sub ignore (@) { 0 }

sub expect ($chosen, $wanted) { $chosen eq $wanted or die "wanted $wanted, but got $chosen\n" }

sub select_io_async ($backend) {
    require IO::Async::Loop;
    local $ENV{IO_ASYNC_LOOP} = $backend;
    expect(ref IO::Async::Loop->new, "IO::Async::Loop::$backend");
}

sub echo_with_futures ($socket) {
    Future::IO->sysread($socket, 65_536)->on_done(
        sub ($bytes = undef) {
            return if !defined $bytes;
            Future::IO->syswrite($socket, $bytes)->on_done(sub ($) { echo_with_futures($socket) })->retain;
        }
    )->retain;
}

sub answer_line ($output, $line) { $$output .= "$line\n" }

# Calls a sub for each whole line, and joins the replies so that they leave in one write.
sub answer_lines ($input) {
    my ($output, @lines) = ('', split /\n/, $$input, -1);
    $$input = pop @lines // '';
    answer_line(\$output, $_) for @lines;
    return $output;
}

sub serve_with_ev ($callback_for, @sockets) {
    my @watchers = map { EV::io($_, EV::READ(), $callback_for->($_)) } @sockets;
    EV::run();
}

sub serve_with_anyevent ($on_read, @sockets) {
    my @handles = map {
        AnyEvent::Handle->new(fh => $_, on_read => $on_read, on_eof => sub { })
    } @sockets;
    AnyEvent->condvar->recv;
}

sub serve_with_io_async ($on_read, @sockets) {
    require IO::Async::Stream;
    my $loop = IO::Async::Loop->new;
    $loop->add(IO::Async::Stream->new(handle => $_, on_read => $on_read, autoflush => 1)) for @sockets;
    $loop->run;
}

sub serve_with_mojo ($on_read, @sockets) {
    for my $stream (map { Mojo::IOLoop::Stream->new($_) } @sockets) {
        $stream->on(read => $on_read);
        Mojo::IOLoop->stream($stream);
    }
    Mojo::IOLoop->start;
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
            serve_with_anyevent(sub ($handle) { $handle->push_write(substr $handle->{rbuf}, 0, 65_536, '') },
                @sockets);
        },
        lines => sub (@sockets) {
            serve_with_anyevent(sub ($handle) { $handle->push_write(answer_lines(\$handle->{rbuf})) },
                @sockets);
        },
        adopt => sub ($sockets) {
            for (@$sockets) { AnyEvent::Handle->new(fh => $_, on_read => \&ignore)->destroy; close $_ }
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
            serve_with_io_async(sub ($stream, $buffer, $) { $stream->write($$buffer); $$buffer = ''; 0 },
                @sockets);
        },
        lines => sub (@sockets) {
            serve_with_io_async(sub ($stream, $buffer, $) { $stream->write(answer_lines($buffer)); 0 },
                @sockets);
        },
        adopt => sub ($sockets) {
            require IO::Async::Stream;
            my $loop = IO::Async::Loop->new;
            for (@$sockets) {
                $loop->add(my $stream = IO::Async::Stream->new(handle => $_, on_read => \&ignore));
                $stream->close_now;
            }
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
            serve_with_mojo(sub ($stream, $bytes) { $stream->write($bytes) }, @sockets);
        },
        lines => sub (@sockets) {
            serve_with_mojo(
                sub ($stream, $bytes) { $stream->write(answer_lines(\($stream->{input} .= $bytes))) },
                @sockets);
        },
        adopt => sub ($sockets) {
            for (@$sockets) {
                Mojo::IOLoop->stream(my $stream = Mojo::IOLoop::Stream->new($_));
                $stream->on(read => \&ignore);
                $stream->close;
                close $_;
            }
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

# Two that are no frameworks, and have no back ends: this library's own classes, and EV with no buffering.
my @BARE = (
    'Linux::Event' => {
        select => sub ($) { require Bench::Native },
        echo   => sub (@sockets) { Bench::Native::serve('Bench::Native::Echo',  @sockets) },
        lines  => sub (@sockets) { Bench::Native::serve('Bench::Native::Lines', @sockets) },
        adopt  => sub ($sockets) { Bench::Native::adopt($sockets, \&ignore) },
        timer  => sub ($delay) { Bench::Native::timer($delay) },
        churn  => sub ($delays) { Bench::Native::churn($delays) },
    },
    EV => {
        select => sub ($) { require EV },
        echo   => sub (@sockets) {
            serve_with_ev(
                sub ($socket) {
                    my $bytes;
                    return sub { sysread $socket, $bytes, 65_536 and syswrite $socket, $bytes }
                },
                @sockets
            );
        },
        lines => sub (@sockets) {
            serve_with_ev(
                sub ($socket) {
                    my $input = '';
                    return sub {
                        sysread $socket, $input, 65_536, length $input
                            and syswrite $socket, answer_lines(\$input);
                    };
                },
                @sockets
            );
        },
        adopt => sub ($sockets) {
            for (@$sockets) { EV::io($_, EV::READ(), \&ignore)->stop; close $_ }
        },
        timer => sub ($delay) { EV::timer($delay, 0, \&never) },
        churn => sub ($delays) {
            for (@$delays) { my $watcher = EV::timer($_, 0, \&never) }
        },
    },
);

sub framework_names () { pairkeys @FRAMEWORKS }

sub framework ($name) {
    return { @FRAMEWORKS, @BARE }->{$name} // die "no framework '$name'; there are @{[framework_names()]}\n";
}

1;

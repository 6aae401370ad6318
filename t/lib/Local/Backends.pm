package Local::Backends;

# Loads the four back ends, and gives them one interface so that a test can make each promise once.

use v5.36;

use Mojo::Reactor::LinuxEvent;

use AnyEvent::Impl::LinuxEvent;
use Exporter qw(import);
use Future::IO::Impl::LinuxEvent;
use IO::Async::Loop::LinuxEvent;
use List::Util qw(pairs);
use Mojo::IOLoop;
use POSIX ();
use Test::More;

our @EXPORT_OK = qw(each_backend exiting_child forked is_zombie);

sub reactor ()  { Mojo::IOLoop->singleton->reactor }
sub io_async () { IO::Async::Loop->new }

sub dropping ($watcher) {
    return sub { undef $watcher };
}

sub cancelling ($future) {
    return sub { $future->cancel };
}

# `timer`, `reader` and `child` return code that cancels the watcher. `wait` drives the Loop in the
# framework's own way, until the code that it hands out is called.
my @BACKENDS = (
    AnyEvent => {
        timer  => sub ($delay, $code) { dropping(AE::timer($delay, 0, $code)) },
        reader => sub ($fh,    $code) { dropping(AE::io($fh, 0, $code)) },
        child  => sub ($pid,   $code) { dropping(AE::child($pid, $code)) },
        wait   => sub ($start) {
            my $done = AE::cv;
            my $keep = $start->(sub (@) { $done->send });
            $done->recv;
        },
    },
    'IO::Async' => {
        timer => sub ($delay, $code) {
            my $id = io_async->watch_time(after => $delay, code => $code);
            return sub { io_async->unwatch_time($id) };
        },
        reader => sub ($fh, $code) {
            io_async->watch_io(handle => $fh, on_read_ready => $code);
            return sub { io_async->unwatch_io(handle => $fh, on_read_ready => 1) };
        },
        child => sub ($pid, $code) {
            io_async->watch_process($pid, $code);
            return sub { io_async->unwatch_process($pid) };
        },
        wait => sub ($start) {
            my $keep = $start->(sub (@) { io_async->stop });
            io_async->run;
        },
    },
    Mojo => {
        timer => sub ($delay, $code) {
            my $id = reactor->timer($delay => $code);
            return sub { reactor->remove($id) };
        },
        reader => sub ($fh, $code) {
            reactor->io($fh => $code)->watch($fh, 1, 0);
            return sub { reactor->remove($fh) };
        },
        wait => sub ($start) {
            my $keep = $start->(sub (@) { reactor->stop });
            reactor->start;
        },
    },
    'Future::IO' => {
        timer  => sub ($delay, $code) { cancelling(Future::IO->sleep($delay)->on_done($code)) },
        reader =>
            sub ($fh, $code) { cancelling(Future::IO::Impl::LinuxEvent->ready_for_read($fh)->on_done($code)) }
        ,
        child => sub ($pid, $code) {
            my $future = Future::IO->waitpid($pid)->on_done(sub ($status) {
                $code->($pid, $status);
            });
            return cancelling($future->on_fail(sub (@) { $code->($pid, -1) }));
        },
        wait => sub ($start) {
            my $done = Future::IO->sleep(3600);
            my $keep = $start->(sub (@) { $done->cancel });
            $done->await;
        },
    },
);

sub each_backend ($promise, $test, $needs = 'timer') {
    for my $pair (grep { $_->value->{$needs} } pairs @BACKENDS) {
        subtest $pair->key . ": $promise" => $test, $pair->value;
    }
}

# Runs the code in a plain fork that then exits in the ordinary way. Returns its result and warnings.
sub forked ($code) {
    my $pid = open(my $from_child, '-|') // die "fork: $!";
    if (!$pid) {
        alarm 60;
        open STDERR, '>&', \*STDOUT or POSIX::_exit(126);
        print eval { $code->() } // "died: $@";
        exit 0;
    }
    my $output = do { local $/ = undef; readline $from_child };
    close $from_child;
    return $? ? "$output (wait status $?)" : $output;
}

sub exiting_child ($code) {
    my $pid = fork // die "fork: $!";
    return $pid || POSIX::_exit($code);
}

sub is_zombie ($pid) {
    open my $stat, '<', "/proc/$pid/stat" or return 0;
    return readline($stat) =~ /\) Z /;
}

1;

use v5.36;

use IO::Async::Loop::LinuxEvent;
use Test::More;

use lib 't/lib';
use Local::Test qw(in_child refused unix_pair wait_for);

alarm 300;
my $loop   = IO::Async::Loop->new;
my $native = Linux::Event::Loop->default;

subtest 'choosing the loop' => sub {
    is $loop->native_loop, $native, 'loading the module is enough';
    local $ENV{IO_ASYNC_LOOP} = 'LinuxEvent';
    is_deeply [in_child('use IO::Async::Loop; print ref IO::Async::Loop->new')], [0, ref $loop],
        'so is the environment';
};

subtest 'a further loop is isolated, and takes its watchers along' => sub {
    my ($near, $far) = unix_pair();
    my $other   = IO::Async::Loop::LinuxEvent->new;
    my $private = $other->native_loop;
    my $code    = sub { fail 'called' };
    $other->watch_io(handle => $near, on_write_ready => $code, on_hangup => $code);
    $other->watch_time(after => 0, code => $code);
    $other->later($code);
    is $loop->loop_once(-1), 0, 'the first loop runs none of them';
    undef $other;
    is $private->alive, 0, 'none is left';
};

subtest 'a native driver runs deferred calls and signals' => sub {
    my @seen;
    my $id = $loop->attach_signal(USR1 => sub { push @seen, 'signal' });
    $loop->later(sub { push @seen, $loop->is_running; kill USR1 => $$ });
    wait_for $native, sub { @seen == 2 };
    is "@seen", '1 signal', 'and the loop counts as running';
    $loop->detach_signal(USR1 => $id);
};

subtest 'timers for one date fire in the order they were set' => sub {
    my ($date, @order) = $loop->time + 0.05;
    for my $number (1 .. 200) {
        my @when = $number % 2 ? (at => $date) : (now => $date - 1, after => 1);
        $loop->watch_time(@when, code => sub { push @order, $loop->time >= $date ? $number : 'early' });
    }
    wait_for $native, sub { @order == 200 };
    is_deeply \@order, [1 .. 200], 'and not before it';
};

subtest 'bad calls are refused' => sub {
    my $code = sub { };
    refused sub { $loop->watch_time(code => $code) },                  "'at' or 'after'";
    refused sub { $loop->watch_time(after => 1) },                     "Expected 'code'";
    refused sub { $loop->watch_idle(when => 'never', code => $code) }, "Expected 'when'";
    refused sub { $loop->watch_io(on_read_ready => $code) },           "Expected 'handle'";
    refused sub { $loop->watch_process($$, $code) for 1, 2 },          'Already have a handler';
    $loop->unwatch_process($$);
};

is_deeply [
    $loop->run_process(command => [$^X, '-e', 'print "hi"; exit 3'], capture => [qw(exitcode stdout)])->get
    ],
    [3 << 8, 'hi'], 'run_process gives the status and the output';

subtest 'a watcher of every child and a CHLD handler both run' => sub {
    my $source = <<~'PERL';
        use IO::Async::Loop::LinuxEvent;
        $SIG{__WARN__} = sub ($warning) { print $warning if $warning !~ /not advised/ };
        my ($loop, $signals, $exits, $id) = (IO::Async::Loop->new, 0, 0);
        my %start = (
            process => sub { $loop->watch_process(0, sub (@) { $exits++ }) },
            signal  => sub { $id = $loop->attach_signal(CHLD => sub { $signals++ }) },
        );
        $start{$_}->() for @ARGV;
        $loop->loop_once(0);
        fork or POSIX::_exit(0);
        $loop->loop_once until $signals && $exits;
        $ARGV[0] eq 'signal' ? $loop->detach_signal(CHLD => $id) : $loop->unwatch_process(0);
        fork or POSIX::_exit(0);
        $loop->loop_once until $signals + $exits == 3;
        print "$signals $exits";
        PERL
    is_deeply [in_child($source, qw(process signal))], [0, '2 1'], 'and the handler outlasts the watcher';
    is_deeply [in_child($source, qw(signal process))], [0, '1 2'], 'or the watcher the handler';
};

done_testing;

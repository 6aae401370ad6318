#!/usr/bin/env perl
use v5.36;
use lib 't/lib';

use Local::Loop    qw(child_prints in_fork ready_pair timer);
use Local::Sources qw(listener stream);
use Local::Test    qw(exception read_available unix_pair wait_for);
use Test::More;

sub refused_in_child ($object, $method, @arguments) {
    local $Test::Builder::Level = $Test::Builder::Level + 1;
    my (undef, $output) = in_fork(sub {
        print "$$ ", exception(sub { $object->$method(@arguments) }) // 'allowed';
    });
    return like $output, qr/\A(\d+) .*cannot be used .*\b\1\b.* after fork/, ref($object) . "->$method";
}

subtest 'a child cannot use an inherited Loop' => sub {
    my $loop = Linux::Event::Loop->new;
    my ($near, $far) = unix_pair();
    my $timer = timer($loop, sub { }, after => 60);
    refused_in_child($loop, $_) for qw(
        run run_once poll run_until_idle stop running poll_fd fork defer_fork alive
        count objects census resources why_alive pressure stats reset_stats
        event_capacity
    );
    refused_in_child($loop,  $_, 1)      for qw(run_for turn profile set_event_capacity watch_fd unwatch_fd);
    refused_in_child($loop,  $_, $timer) for qw(has inspect);
    refused_in_child($loop,  add        => timer(undef, sub { }));
    refused_in_child($loop,  watch      => fh => $near);
    refused_in_child($loop,  io         => $near, 'r', sub { });
    refused_in_child($loop,  defer      => sub { });
    refused_in_child($timer, reschedule => after => 1);
    refused_in_child($timer, 'cancel');
};

subtest 'inherited IO objects can be read about and closed, and no more' => sub {
    my $loop = Linux::Event::Loop->new;
    my ($near,   $far)      = unix_pair();
    my ($stream, $listener) = (stream($loop, $near), listener($loop));
    refused_in_child($stream,   write => 'x');
    refused_in_child($stream,   $_) for qw(end close_read close_write pause_read detach);
    refused_in_child($listener, $_) for qw(pause detach);
    child_prints sub {
        print join ' ', $stream->fd, $listener->port, map { $_->close->state } $stream, $listener;
    }, join(' ', $stream->fd, $listener->port, 'closed closed'), 'accessors and close';
    $stream->write('still open');
    is read_available($far), 'still open', "only the child's copy was closed";
};

subtest 'new Loops and resources work' => sub {
    my $inherited = Linux::Event::Loop->new;
    timer($inherited, sub ($) { print 'inherited' });
    my ($near, $far) = ready_pair();
    my $detached_timer = timer(undef, sub ($) { print 'detached;' }, after => 0.002);
    my $detached_stream =
        stream(undef, $near, on_data => sub ($stream, $bytes) { print "$bytes;"; $stream->close });
    child_prints sub {
        my $loop = Linux::Event::Loop->new;
        timer($loop, sub ($) { print 'new;' });
        $loop->run_until_idle;
        for my $object ($detached_timer, $detached_stream) {
            $loop->add($object);
            $loop->run_until_idle;
        }
    }, 'new;detached;x;', 'as do inherited objects that were never attached';
};

subtest 'default is per process' => sub {
    my $default = Linux::Event::Loop->default;
    my $timer   = timer($default, sub { }, after => 60);
    my $report  = sub {
        my $loop = Linux::Event::Loop->default;
        print $loop == $default ? 'same ' : 'new ', $loop->count;
    };
    child_prints $report,                                   'new 0',  'a child gets an empty one';
    child_prints sub { $default->after_fork; $report->() }, 'same 1', 'unless after_fork came first';
};

subtest 'after_fork keeps Timers and io handles' => sub {
    my $loop = Linux::Event::Loop->new;
    my ($shared,  $shared_far)  = ready_pair();
    my ($watched, $watched_far) = ready_pair();
    my ($near,    $far)         = ready_pair();
    my @log;
    my $timer    = timer($loop, sub ($) { push @log, 'timer' }, after => 0.002);
    my $deadline = $timer->deadline;
    $loop->io($shared, 'r', sub ($handle, @) { push @log, 'io'; $handle->cancel });
    my $watch    = $loop->watch(fh => $watched, read => sub ($watch) { push @log, 'watch'; $watch->cancel });
    my $deferred = $loop->defer(sub { push @log, 'defer' });
    my $stream   = stream(
        $loop, $near,
        on_data  => sub (@) { push @log, 'data' },
        on_close => sub ($) { push @log, 'close' }
    );
    my $listener = listener($loop);
    $loop->poll_fd;

    child_prints sub {
        $loop->after_fork;
        say join ' ', $stream->state, $listener->state, $watch->fd, 0 + !!$deferred->is_active, $loop->count;
        say $timer->deadline == $deadline ? 'same deadline' : 'moved';
        $loop->run_until_idle;
        say join ' ', sort @log;
    }, "not_inherited not_inherited -1 0 1\nsame deadline\nio timer\n", 'and makes the rest inert';

    wait_for $loop, sub { @log >= 5 };
    is join(' ', sort @log), 'data defer io timer watch', 'the parent has everything still';
};

subtest 'after_fork is harmless when there was no fork' => sub {
    my $loop     = Linux::Event::Loop->new;
    my $listener = listener($loop);
    $loop->after_fork;
    is $listener->state, 'listening', 'in the owner';
    child_prints sub {
        $loop->after_fork;
        my $own = listener($loop);
        $loop->after_fork;
        print $own->state;
    }, 'listening', 'or for the second time in a child';
};

subtest 'a grandchild needs after_fork again' => sub {
    my $loop = Linux::Event::Loop->new;
    timer($loop, sub ($) { print 'fired' });
    child_prints sub {
        $loop->after_fork;
        my (undef, $output) = in_fork(sub {
            print 'refused ' if exception(sub { $loop->poll }) =~ /after fork/;
            $loop->after_fork;
            $loop->run_until_idle;
        });
        print $output;
    }, 'refused fired', 'and then has the Loop';
};

subtest 'after_fork inside a callback' => sub {
    child_prints sub {
        my $loop  = Linux::Event::Loop->new;
        my @pairs = map { [ready_pair()] } 1 .. 2;
        my ($pid, @log);
        my $read = sub ($watch) {
            $watch->cancel;
            push @log, 'watch';
            return if defined $pid;
            $pid = fork // die "fork: $!";
            $pid ? waitpid $pid, 0 : $loop->after_fork;
            timer($loop, sub ($) { push @log, 'timer' }, after => 0.002);
        };
        $loop->watch(fh => $_->[0], read => $read) for @pairs;
        $loop->run_until_idle;
        say $pid ? "parent ($?): @log" : "child: @log";
        }, "child: watch timer\nparent (0): watch watch timer\n",
        'the drive goes on, without inherited events';
};

done_testing;

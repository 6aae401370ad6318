use v5.36;
use lib 't/lib';

use Linux::Event::IO::Sock::Listener;
use Local::Loop      qw(child_prints timer);
use Local::Resources qw(answers each_resource finish probe resource);
use Local::Sockets   qw(socket_path);
use Local::Test      qw(exception read_available refused unix_pair wait_for);
use POSIX            qw(WNOHANG);
use Test::More;

# Forks the Loop, runs the code in the child, and returns what that returned.
sub forked ($loop, $lists, $code) {
    pipe my $from_child, my $to_parent or die "pipe: $!";
    my $pid = $loop->fork(@$lists) // die "fork: $!";
    if (!$pid) {
        alarm 60;
        syswrite $to_parent, eval { join ' ', $code->() } // "died: $@";
        POSIX::_exit(0);
    }
    close $to_parent;
    my $answer = join '', readline $from_child;
    waitpid $pid, 0;
    return $answer;
}

each_resource 'what is not listed stays with the parent' => sub ($row) {
    my $loop  = Linux::Event::Loop->new;
    my $probe = probe($row, loop => $loop);
    is forked($loop, [], sub { $loop->poll; $probe->{object}->state, $loop->count, $probe->{calls}->@* }),
        "$row->{left} 0", $row->{type};
    is answers($loop, $probe), $row->{answer}, 'where it works';
    finish $loop, $probe;
};

each_resource 'each list takes the types that it should' => sub ($row) {
    for my $list (qw(share clone move)) {
        my $loop  = Linux::Event::Loop->new;
        my $probe = probe($row, loop => $loop);
        my @lists = ($list => [$probe->{object}]);
        if (!grep { $_ eq $list } $row->{lists}->@*) {
            refused sub { $loop->fork(@lists) }, "$row->{title} does not support '$list'";
        }
        else {
            is forked($loop, \@lists, sub { $loop->count, answers($loop, $probe) }), "1 $row->{answer}",
                "$list a $row->{type}";
            is_deeply [$probe->{object}->state, $probe->{calls}], [$row->{moved}, []],
                'the parent gives it up'
                if $list eq 'move';
            $loop->poll, splice $probe->{calls}->@* if $list eq 'clone';
            is answers($loop, $probe), $row->{answer}, 'the parent keeps it' if $list ne 'move';
        }
        finish $loop, $probe;
    }
};

subtest 'a moved Stream takes its queue and its unfinished frame along' => sub {

    package Lines { use parent -norequire, 'Linux::Event::IO::Sock::Stream'; use Linux::Event::Framer 'Line' }
    my ($loop, $line, $near, $far) = (Linux::Event::Loop->new, undef, unix_pair());
    my $stream = Lines->new(loop => $loop, fh => $near, on_message => sub ($, $message) { $line = $message });
    syswrite $far, 'first ';
    $loop->poll;
    $stream->write('x' x 1_000_000);
    my $in_child = sub {
        syswrite $far, "half\n";
        my $received = 0;
        wait_for $loop, sub { ($received += length read_available($far)) == 1_000_000 && $line };
        return $line;
    };
    is forked($loop, [move => [$stream]], $in_child), 'first half', 'in the child';
    is fileno($near),                                 undef,        'the parent has closed its copy';
};

subtest 'the duty to remove a path follows a move' => sub {
    for my $list (qw(share move)) {
        my ($loop, $path) = (Linux::Event::Loop->new, socket_path);
        my $listener = Linux::Event::IO::Sock::Listener->new(
            loop   => $loop,
            unix   => $path,
            stream => { on_data => sub { } }
        );
        is forked($loop, [$list => [$listener]], sub { return (0 + !!-S $path, $listener->close->state) }),
            '1 closed', $list;
        is 0 + !!-S $path, $list eq 'share' ? 1 : 0, 'after the child has closed it';
    }
};

subtest "the child's Loop starts afresh" => sub {
    my ($loop, $near, $far) = (Linux::Event::Loop->new, unix_pair());
    my ($watch, $deferred) = ($loop->watch(fh => $near, read => sub { }), $loop->defer(sub { }));
    my $timer = timer($loop, sub { }, after => 60, every => 7);
    $loop->set_event_capacity(9);
    $loop->run_for(0);
    my $report = sub {
        $watch->fd, $deferred->is_active, $loop->stats->{run_for_calls}, $loop->event_capacity,
            $timer->deadline, $timer->interval,
            forked($loop, [clone => [$timer]], sub { $timer->state });
    };
    is forked($loop, [clone => [$timer]], $report), '-1 0 0 9 ' . $timer->deadline . ' 7 active',
        'and can fork again';
    is_deeply [$watch->fd, $deferred->is_active], [fileno $near, 1], 'the parent is as it was';
};

subtest 'a child that cannot set itself up changes nothing' => sub {
    my $loop = Linux::Event::Loop->new;
    my ($inotify, $stream) = map { probe(resource($_), loop => $loop) } qw(inotify stream);
    rename "$inotify->{beside}", my $elsewhere = "$inotify->{beside}.moved" or die "rename: $!";
    refused sub { $loop->fork(clone => [$inotify->{object}], move => [$stream->{object}]) },
        qr/\Afork\(\): inotify_add_watch .*No such file/;
    rename $elsewhere, "$inotify->{beside}";
    is waitpid(-1, WNOHANG),    -1,        'it has been reaped';
    is answers($loop, $stream), 'on_data', 'and nothing has moved';
};

subtest 'refusals come before any process is made' => sub {
    my $loop  = Linux::Event::Loop->new;
    my $timer = timer($loop, sub ($) { $loop->fork });
    refused sub { $loop->fork(copy  => []) },                         'unknown options: copy';
    refused sub { $loop->fork(share => $timer) },                     'share must be an array reference';
    refused sub { $loop->fork(move  => [{}]) },                       'entries must be resource objects';
    refused sub { $loop->fork(clone => [$timer], move => [$timer]) }, 'only one disposition list';
    refused sub { $loop->fork(clone => [$_]) }, 'not current in this Loop'
        for timer(undef, sub { }), bless {}, 'Other';
    refused sub { $loop->poll }, 'Loop must be quiescent';
    is waitpid(-1, WNOHANG), -1, 'no child';
};

subtest 'defer_fork forks between turns, and the drive goes on in both' => sub {
    child_prints sub {
        my ($loop, $role) = Linux::Event::Loop->new;
        my $beat = timer($loop, sub ($) { $loop->stop if $role }, every => 0.001);
        my $request;
        $loop->defer(sub {
            $request = $loop->defer_fork(
                clone     => [$beat],
                on_child  => sub () { $role = 'child' . $loop->running },
                on_parent => sub ($pid) { waitpid $pid, 0; $role = 'parent' . $request->is_active },
            );
            print 'queued ' if $request->is_active;
        });
        $loop->defer_fork(on_child => sub () { print 'cancelled ' })->cancel;
        $loop->run;
        print "$role ";
    }, 'queued child0 parent0 ', 'in order';
};

subtest 'a request that fails is spent' => sub {
    my ($loop, $message) = Linux::Event::Loop->new;
    my @bad = (move => [timer(undef, sub { })]);
    $loop->defer_fork(@bad, on_error => sub ($text) { $message = $text });
    $loop->defer_fork(@bad);
    refused sub { $loop->poll }, 'not current in this Loop', 'without on_error it is thrown';
    like $message, qr/not current in this Loop/, 'or else reported';
    is $loop->poll, 0, 'once';
    refused sub { $loop->defer_fork(@$_) }, qr/\Adefer_fork\(\): /
        for [colour => 1], [move => 1], [on_child => 1];
};

subtest 'stop keeps a request for the next drive' => sub {
    my ($loop, $request) = Linux::Event::Loop->new;
    $loop->defer(sub { $request = $loop->defer_fork; $loop->stop });
    $loop->run;
    ok $request->is_active, 'it is still queued';
};

subtest 'a request made by another request needs no event to be carried out' => sub {
    my ($loop, $failures) = (Linux::Event::Loop->new, 0);
    my @bad = (move => [timer(undef, sub { })]);
    $loop->defer_fork(
        @bad,
        on_error => sub ($) {
            $loop->defer_fork(@bad, on_error => sub ($) { $failures++ });
        }
    );
    $loop->run_until_idle;
    is $failures, 1, 'it ran, and the drive ended';
};

done_testing;

#!/usr/bin/env perl
use v5.36;
use lib 't/lib';

use Local::Loop qw(child_prints is_readable ready_pair timer);
use Local::Test qw(exception loop_sleeps refused unix_pair wait_for);
use POSIX       ();
use Test::More;

my %REGISTER = (
    'watch fh' => sub ($loop, $fh, $code) { $loop->watch(fh => $fh,        read => $code) },
    'watch fd' => sub ($loop, $fh, $code) { $loop->watch(fd => fileno $fh, read => $code) },
    'io fh'    => sub ($loop, $fh, $code) { $loop->io($fh,        'r', $code) },
    'io fd'    => sub ($loop, $fh, $code) { $loop->io(fileno $fh, 'r', $code) },
);

sub each_registration ($promise, $code) {
    subtest $promise => sub { $code->($_, $REGISTER{$_}) for sort keys %REGISTER };
}

each_registration 'a descriptor closed behind the Loop while a copy lives' => sub ($name, $register) {
    my $loop    = Linux::Event::Loop->new;
    my $poll_fd = $loop->poll_fd;
    my ($near, $far)        = unix_pair();
    my ($other, $other_far) = unix_pair();
    my ($calls, $others)    = (0, 0);
    my $handle = $register->($loop, $near, sub (@) { $calls++ });
    $register->($loop, $other, sub ($handle, @) { $others++; $handle->cancel });
    my $timer = timer($loop, sub { }, after => 3600);
    open my $copy, '+<&', $near or die "dup: $!";
    close $near;
    is exception(sub { $handle->cancel }), undef, "$name: cancel does not throw";
    syswrite $far, 'x';
    loop_sleeps $loop;
    is $calls, 0, 'no callback runs';

    ok !is_readable($poll_fd), 'poll_fd is quiet';
    syswrite $other_far, 'x';
    ok is_readable($poll_fd, 30), 'and still connected';
    $timer->reschedule(after => 0.002);
    ok wait_for($loop, sub { $others && $timer->is_terminal }), 'other sources still work';
};

each_registration 'a descriptor that is cancelled and stays open' => sub ($name, $register) {
    my $loop = Linux::Event::Loop->new;
    $loop->set_event_capacity(1);
    my @pairs = map { [ready_pair()] } 1 .. 4;
    my ($stale, $live) = (0, 0);
    $register->($loop, $_->[0], sub (@) { $stale++ })->cancel for @pairs[0 .. 2];
    my $handle = $register->($loop, $pairs[3][0], sub (@) { $live++ });
    is_deeply [$loop->poll, $live], [1, 1], "$name: takes no place in a turn";
    $handle->cancel;
    ok !is_readable($loop->poll_fd), 'leaves a later poll_fd quiet';
    loop_sleeps $loop;
    is_deeply [$stale, $live], [0, 1], 'and calls nothing';
};

each_registration 'a descriptor that is cancelled, then closed while a copy lives' => sub ($name, $register) {
    my $loop = Linux::Event::Loop->new;
    my ($old,   $old_far) = unix_pair();
    my ($new,   $new_far) = unix_pair();
    my ($stale, $live)    = (0, 0);
    $register->($loop, $old, sub (@) { $stale++ })->cancel;
    open my $copy, '+<&', $old or die "dup: $!";
    POSIX::dup2(fileno $new, fileno $old) or die "dup2: $!";
    $register->($loop, $old, sub ($handle, @) { $live++; $handle->cancel });
    syswrite $old_far, 'x';
    loop_sleeps $loop;
    is_deeply [$stale, $live], [0, 0], "$name: its event reaches no callback";
    syswrite $new_far, 'x';
    ok wait_for($loop, sub { $live }), 'and the new file of that number is watched';
    close $copy;
};

each_registration 'watching one descriptor again and again' => sub ($name, $register) {
    my $loop = Linux::Event::Loop->new;
    my ($near, $far) = ready_pair();
    my $calls = 0;
    for (1 .. 20) {
        $register->($loop, $near, sub ($handle, @) { $calls++; $handle->cancel });
        $loop->poll;
    }
    my ($added, $changed, $deleted) = $loop->stats->@{ map { "epoll_ctl_${_}_calls" } qw(add mod del) };
    is $calls, 20, "$name: each is called";
    cmp_ok $added + $changed + $deleted, '<=', 21, 'for one system call each';
};

subtest 'many descriptors closed behind the Loop leave the others level-triggered' => sub {
    my $loop = Linux::Event::Loop->new;
    my ($near, $far)    = ready_pair();
    my ($calls, $stale) = (0, 0);
    my $steady  = $loop->watch(fh => $near, read => sub ($) { $calls++ });
    my @pairs   = map { [unix_pair()] } 1 .. 60;
    my @watches = map {
        $loop->watch(fd => POSIX::dup(fileno $_->[0]), read => sub ($) { $stale++ })
    } @pairs;
    for my $index (keys @watches) {
        POSIX::close($watches[$index]->fd);
        $watches[$index]->cancel;
        syswrite $pairs[$index][1], 'x';
        $loop->poll;
    }
    is $calls, 60, 'one call in each turn';
    $steady->disable_read;
    loop_sleeps $loop;
    $steady->enable_read;
    $loop->poll for 1 .. 2000;
    is "$calls $stale", '2060 0', 'also long afterwards, and none for the closed ones';
    $steady->cancel;
    loop_sleeps $loop;
};

subtest 'many io handles on one descriptor keep their order as others leave' => sub {
    my $loop = Linux::Event::Loop->new;
    my ($near, $far) = ready_pair();
    my @called;
    my @handles = map {
        my $number = $_;
        $loop->io($near, 'r', sub (@) { push @called, $number })
    } 0 .. 1999;
    $handles[$_]->cancel for grep { $_ % 100 } keys @handles;
    $handles[100]->events('');
    $loop->poll;
    is_deeply \@called, [map { 100 * $_ } 0, 2 .. 19], 'oldest first';
};

subtest 'such a descriptor does not stop a Loop that is at the descriptor limit' => sub {
    child_prints sub {
        my ($loop, $near, $far, @hoard) = (Linux::Event::Loop->new, ready_pair());
        my $watch = $loop->watch(fh => $near, read => sub ($) { });
        open my $copy, '+<&', $near or die "dup: $!";
        close $near;
        $watch->cancel;
        timer($loop, sub ($) { print 'fired' }, after => 0.01);
        while (defined(my $fd = POSIX::dup(fileno $copy))) { last if push(@hoard, $fd) > 100_000 }
        $loop->run_until_idle;
    }, 'fired', 'its Timer fires';
};

each_registration 'a number closed without cancel, then reused' => sub ($name, $register) {
    my $loop = Linux::Event::Loop->new;
    my ($old, $old_far) = unix_pair();
    my ($new, $new_far) = unix_pair();
    my $calls = 0;
    my $stale = $register->($loop, $old, sub { });
    open my $copy, '+<&', $old or die "dup: $!";
    POSIX::dup2(fileno $new, fileno $old) or die "dup2: $!";
    $register->($loop, $old, sub (@) { $calls++ });
    $stale->cancel;
    syswrite $old_far, 'x';
    $loop->poll for 1 .. 2;
    is $calls,      0, "$name: the old file does not reach the new callback";
    is $loop->poll, 0, 'nor keep the Loop awake';
    syswrite $new_far, 'x';
    $loop->poll;
    is $calls, 1, 'the new file does';
};

subtest 'changing the interest of a closed descriptor' => sub {
    my $loop = Linux::Event::Loop->new;
    my ($near, $far) = unix_pair();
    my $watch = $loop->watch(fd => fileno $near, read => sub { });
    close $near;
    exception(sub { $watch->enable_write });
    $watch->cancel;
    is_deeply [$loop->alive, $loop->poll], [0, 0], 'leaves the Loop usable';
};

each_registration 'a collected event does not reach a reused number' => sub ($name, $register) {
    my $loop  = Linux::Event::Loop->new;
    my @pairs = map { [ready_pair()] } 0, 1;
    my ($quiet, $quiet_far) = unix_pair();
    my (@log, @handles);
    for my $index (0, 1) {
        my $victim   = $pairs[1 - $index][0];
        my $callback = sub (@) {
            push @log, 'old';
            $_->cancel for @handles;
            POSIX::dup2(fileno $quiet, fileno $victim) or die "dup2: $!";
            $register->($loop, $victim, sub (@) { push @log, 'new' });
        };
        push @handles, $register->($loop, $pairs[$index][0], $callback);
    }
    $loop->poll for 1 .. 2;
    is "@log", 'old', $name;
};

each_registration 'an old handle cannot reach the next user of its storage' => sub ($name, $register) {
    my $loop = Linux::Event::Loop->new;
    my ($near, $far) = ready_pair();
    my @old = map {
        my $handle = $register->($loop, $near, sub { });
        $handle->cancel;
        $handle
    } 1 .. 10;
    my $calls = 0;
    $register->($loop, $near, sub (@) { $calls++ });
    $_->cancel for @old;
    $loop->poll;
    is $calls, 1, $name;
};

subtest 'watch refuses what epoll cannot watch' => sub {
    my $loop = Linux::Event::Loop->new;
    for my $path (__FILE__, '/dev/null', '.') {
        open my $file, '<', $path or die "$path: $!";
        refused sub { $loop->watch(fh => $file, @$_) }, POSIX::strerror(POSIX::EPERM), $path
            for [read => sub { }], [];
    }
    is_deeply [$loop->alive, $loop->resources->{public_registration_fds}], [0, []],
        'nothing stays registered';
    timer($loop, sub { });
    is $loop->poll, 1, 'the Loop is usable';
};

subtest 'a Loop works on descriptors 0, 1 and 2' => sub {
    child_prints sub {
        open my $report, '>&', \*STDOUT or die "dup: $!";
        close $_ for \*STDIN, \*STDOUT, \*STDERR;
        my ($near, $far) = ready_pair();
        my $loop = Linux::Event::Loop->new;
        $loop->watch(fh => $near, read => sub ($watch) { print {$report} $watch->fd; $watch->cancel });
        timer($loop, sub ($) { print {$report} ' timer' }, after => 0.002) if $loop->poll;
        $loop->run_until_idle;
        close $report;
    }, '0 timer', 'as its own and as watched ones';
};

done_testing;

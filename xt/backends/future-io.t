use v5.36;

use Future::IO::Impl::LinuxEvent;
use Test::More;

use lib 't/lib';
use Local::Test qw(refused tcp_pair unix_pair);

use IO::Poll qw(POLLERR POLLHUP POLLIN POLLOUT POLLPRI);
use Socket   qw(MSG_OOB);

alarm 300;
my $loop = Linux::Event::Loop->default;

sub poll ($fh, $events) { Future::IO::Impl::LinuxEvent->poll($fh, $events) }

subtest 'reads of a blocking handle take turns' => sub {
    my ($near, $far) = unix_pair();
    my @reads = map { Future::IO->sysread($near, 2) } 1 .. 4;
    $reads[1]->cancel;
    syswrite $far, 'aabb';
    is join(' ', map { $_->get } @reads[2, 0]), 'bb aa', 'in order, without the cancelled one';
    $loop->poll;
    ok !$reads[3]->is_ready, 'the last still waits';
    $reads[3]->cancel;
    is $loop->alive, 0, 'and cancelling it ends the watcher';
};

subtest 'poll yields what is ready' => sub {
    my ($near, $far) = tcp_pair();
    is poll($near, POLLIN | POLLOUT)->get, POLLOUT, 'writable';
    my $urgent = poll($near, POLLPRI);
    syswrite $far, 'x';
    is poll($near, POLLIN)->get, POLLIN, 'readable';
    ok !$urgent->is_ready, 'which is not urgent';
    send $far, '!', MSG_OOB;
    is $urgent->get, POLLPRI, 'urgent';

    for my $case ([0, POLLIN, POLLHUP], [0, POLLHUP, POLLHUP], [1, POLLERR, POLLERR]) {
        my ($end, $events, $wanted) = @$case;
        pipe my $reader, my $writer or die "pipe: $!";
        my $future = poll(($reader, $writer)[$end], $events);
        close(($writer, $reader)[$end]);
        is $future->get, $wanted, 'a pipe whose other end has closed';
    }
    is $loop->alive, 0, 'no watcher is left';
    close $near;
    refused sub { poll($near, POLLIN) }, 'the filehandle is closed';
};

done_testing;

#!/usr/bin/env perl
use v5.36;
use lib 't/lib';

use Local::Loop  qw(holding ready_pair timer);
use Local::Test  qw(fd_count in_child refused);
use Scalar::Util qw(weaken);
use Test::More;

package CountingLoop {
    use parent -norequire, 'Linux::Event::Loop';
    our @added;

    sub add ($self, $resource) {
        push @added, ref $resource;
        return $self->SUPER::add($resource);
    }
}

sub detached_timer () {
    Linux::Event::Kernel::Timer->new(after => 0, on_timer => sub { });
}

subtest 'namespace modules hold only a version' => sub {
    for my $module (qw(Linux::Event Linux::Event::Kernel Linux::Event::IO)) {
        require_ok $module;
        ok $module->VERSION(0.117), 'the version is recent enough';
        ok !$module->can('new'),    'no constructor';
    }
};

subtest 'loading Timer loads Loop' => sub {
    is_deeply [in_child('use Linux::Event::Kernel::Timer; print ref Linux::Event::Loop->new')],
        [0, 'Linux::Event::Loop'], 'in a new perl';
};

subtest 'new' => sub {
    is ref Linux::Event::Loop->new, 'Linux::Event::Loop', 'blesses into the class';
    is ref CountingLoop->new,       'CountingLoop',       'or a subclass';
    refused sub { Linux::Event::Loop->new(size => 1) }, qr/\Anew\(\): /, 'arguments are refused';
};

subtest 'Loops are independent' => sub {
    my @loops = map { Linux::Event::Loop->new } 1 .. 3;
    my @fired;
    for my $index (keys @loops) {
        timer($loops[$index], sub ($) { push @fired, $index });
    }
    $_->run_once for @loops[2, 0];
    is "@fired", '2 0', 'each delivers its own work only';
};

subtest 'add' => sub {
    my $loop  = Linux::Event::Loop->new;
    my $timer = detached_timer();
    is $loop->add($timer), $timer, 'returns the same object';
    is $timer->loop,       $loop,  'which is attached';
    refused sub { $loop->add($timer) },                   'not unattached', 'twice';
    refused sub { Linux::Event::Loop->new->add($timer) }, 'not unattached', 'on another Loop';
    refused sub { $loop->add($timer->cancel) },           'not unattached', 'when terminal';
    for my $other (undef, 'Linux::Event::Kernel::Timer', {}, bless({}, 'Other'), $loop, $loop->defer(sub { }))
    {
        refused sub { $loop->add($other) }, 'must support loop attachment';
    }
};

subtest 'the loop option calls add' => sub {
    my $loop = CountingLoop->new;
    ok timer($loop, sub { })->is_active, 'the Timer is attached';
    is "@CountingLoop::added", 'Linux::Event::Kernel::Timer', 'through the override';
};

subtest 'the Loop keeps what is attached' => sub {
    my $loop = Linux::Event::Loop->new;
    my ($near, $far) = ready_pair();
    my %called;
    timer($loop, sub ($) { $called{timer}++ });
    $loop->defer(sub { $called{defer}++ });
    $loop->watch(fh => $near, read => sub ($) { $called{watch}++ });
    my ($other, $other_far) = ready_pair();
    $loop->io($other, 'r', sub (@) { $called{io}++ });
    $loop->run_once;
    is_deeply \%called, { timer => 1, defer => 1, watch => 1, io => 1 }, 'though every handle was dropped';
};

subtest 'nothing attached keeps the Loop' => sub {
    my ($near, $far) = ready_pair();
    my $before = fd_count();
    my $loop   = Linux::Event::Loop->new;
    my ($freed, $called) = (0, 0);
    my $callback = sub {
        holding(\$freed, sub { $called++ });
    };
    my $timer    = timer($loop, $callback->());
    my $deferred = $loop->defer($callback->());
    my $watch    = $loop->watch(fh => $near, read => $callback->());
    my $io       = $loop->io($far, 'w', $callback->());
    $loop->poll_fd;
    weaken $loop;
    is $loop,         undef,       'it goes with the last reference';
    is fd_count(),    $before,     'with its descriptors, and none of ours';
    is $freed,        4,           'callbacks are released';
    is $called,       0,           'and not called';
    is $timer->state, 'cancelled', 'the Timer has ended';
    ok !$deferred->is_active, 'the deferred call too';
    is $watch->fd, -1, 'and the registration';
};

subtest 'its descriptors are close-on-exec' => sub {
    my $count  = 'opendir my $fds, "/proc/self/fd"; print scalar(() = readdir $fds)';
    my @before = in_child($count);
    my $loop   = Linux::Event::Loop->new;
    timer($loop, sub { }, after => 60);
    $loop->defer(sub { });
    $loop->poll_fd;
    $loop->poll;
    is_deeply [in_child($count)], \@before, 'a new program inherits none';
};

subtest 'default' => sub {
    my $loop = Linux::Event::Loop->default;
    isa_ok $loop, 'Linux::Event::Loop';
    weaken $loop;
    ok $loop, 'the library keeps it';
    is +Linux::Event::Loop->default, $loop, 'it is the same each time';
    isnt +Linux::Event::Loop->new,   $loop, 'and new makes another';
};

done_testing;

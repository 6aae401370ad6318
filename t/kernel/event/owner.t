use v5.36;
use lib 't/lib';

use Fcntl qw(O_NONBLOCK);
use Linux::Event::Kernel::Event;
use Local::Loop  qw(guard holding is_readable);
use Local::Test  qw(exception fd_count loop_sleeps refused run_perl);
use Scalar::Util qw(reftype weaken);
use Test::More;

my $CLASS = 'Linux::Event::Kernel::Event';
my $MOST  = '18446744073709551614';
my @counts;

package Parent {
    use parent -norequire, 'Linux::Event::Kernel::Event';
    sub on_event ($self, $count) { $self->{seen} = "method $count" }
}

package Child {
    use parent -norequire, 'Parent';
}

sub event ($loop, $then = sub { }, %options) {
    my $callback = sub ($event, $count) { push @counts, $count; $then->($event) };
    return $CLASS->new(loop => $loop, on_event => $callback, %options);
}

sub counts_of_turn ($loop) {
    $loop->poll;
    return join ' ', splice @counts;
}

subtest 'construction is checked' => sub {
    my $before = fd_count();
    refused sub { $CLASS->new }, 'must define on_event';
    refused sub { Child->new(on_event => $_) }, 'on_event must be a coderef' for undef, 'x', [];
    refused sub { Child->new(z => 1, a => 2) }, 'unknown options: a, z';
    refused sub { Child->new->new },            'class method';
    refused sub { Child->new(loop => $_) },     'loop must be an object' for 'x', {};
    is fd_count(), $before, 'no descriptor is left';
    is_deeply [run_perl("-M$CLASS", '-e', 'Linux::Event::Loop->new')], [0, ''], 'loading it loads Loop';
};

subtest 'the option wins over an inherited method, for one object' => sub {
    my $loop   = Linux::Event::Loop->new;
    my $option = sub ($self, $count) { $self->{seen} = "option $count" };
    my @events = map { Child->new(loop => $loop, @$_)->signal(3) } [on_event => $option], [];
    is_deeply [ref $events[0], reftype $events[0], keys $events[0]->%*], ['Child', 'HASH'], 'an empty hash';
    $loop->poll;
    is_deeply [map { $_->{seen} } @events], ['option 3', 'method 3'], 'same arguments';
};

subtest 'one descriptor, from construction to the end' => sub {
    my $before = fd_count();
    my $event  = Child->new;
    is fd_count(), $before + 1, 'made at once';
    my ($path) = grep { (readlink($_) // '') =~ /\[eventfd\]/ } glob '/proc/self/fd/*';
    open my $info, '<', $path =~ s{/fd/}{/fdinfo/}r or die "fdinfo: $!";
    my ($flags) = map { /\Aflags:\s*(\d+)/ ? oct $1 : () } readline $info;
    close $info;
    ok $flags & O_NONBLOCK, 'nonblocking';
    unlike qx(ls -l /proc/self/fd), qr/eventfd/, 'close-on-exec';
    $event->cancel;
    is fd_count(), $before, 'closed by cancel';
    Child->new->state;
    is fd_count(), $before, 'or by destruction';
};

subtest 'a turn delivers the exact sum, once' => sub {
    my $loop  = Linux::Event::Loop->new;
    my $event = event(undef);
    is $event->signal->signal(2)->signal('040'), $event, 'signal returns the Event';
    $loop->add($event)->signal;
    is "@counts", '', 'nothing runs inside signal or add';
    ok is_readable($loop->poll_fd), 'poll_fd is readable';
    is counts_of_turn($loop), 44, 'with what came before attachment';
    is counts_of_turn($loop), '', 'never 0';
    loop_sleeps $loop;
};

subtest 'amounts' => sub {
    my $loop  = Linux::Event::Loop->new;
    my $event = event($loop);
    refused sub { $event->signal($_) }, 'positive integer'
        for undef, [], 0, '00', -1, 1.5, '', ' 1', "1\n", '+1', '1e3', "\x{661}";
    refused sub { $event->signal($_) }, 'exceeds the supported eventfd range'
        for '18446744073709551615', '18446744073709551616', '9' x 40;
    is counts_of_turn($loop), '', 'none of them counted';

    $event->signal("000$MOST");
    refused sub { $event->signal }, 'write failed';
    is counts_of_turn($loop), $MOST, 'the largest sum is kept, and is exact';
};

subtest 'a signal from the callback comes on a later turn' => sub {
    my $loop = Linux::Event::Loop->new;
    event($loop, sub ($event) { $event->signal(5); $event->loop->turn(0) })->signal;
    is_deeply [map { counts_of_turn($loop) } 1 .. 3], [1, 5, 5], 'one call a turn, and none nested';
};

subtest 'a count is spent if the callback dies' => sub {
    my $loop   = Linux::Event::Loop->new;
    my @events = map {
        event($loop, sub ($) { die "on purpose\n" })->signal($_)
    } 1, 2;
    is exception(sub { $loop->poll }), "on purpose\n", 'the exception leaves the driver' for @events;
    is_deeply [sort split ' ', counts_of_turn($loop)], [1, 2], 'each count came once';
    ok $_->is_active, 'still active' for @events;
};

subtest 'cancel discards a count, even one that this turn found ready' => sub {
    my ($loop, @events) = Linux::Event::Loop->new;
    @events = map {
        event($loop, sub ($) { $_->cancel for @events })->signal
    } 1, 2;
    is counts_of_turn($loop), 1, 'only the first is called';
};

subtest 'states' => sub {
    my $loop  = Linux::Event::Loop->new;
    my $event = event(undef, sub { }, data => 'old');
    my $facts = sub { [$event->state, $event->loop, !!$event->is_active, !!$event->is_terminal] };
    is_deeply $facts->(), ['unattached', undef, !1, !1], 'unattached';
    $loop->add($event);
    is_deeply $facts->(), ['active', $loop, !0, !1], 'active';
    is_deeply [$event->data, $event->data('new'), $event->data(undef)], ['old', 'new', undef], 'data';
    is $event->cancel, $event, 'cancel returns it' for 1, 2;
    is_deeply $facts->(), ['cancelled', undef, !1, !0], 'cancelled';
    refused $_, 'Event is cancelled'
        for sub { $event->data }, sub { $event->data(1) }, sub { $event->signal };
    refused sub { $loop->add($event) }, 'Event is not unattached';
};

subtest 'cancel in its own callback releases everything at once' => sub {
    my ($loop, $freed, @seen) = (Linux::Event::Loop->new, 0);
    my $before = fd_count();
    my $cancel = sub ($event) { $event->cancel; @seen = ($event->loop, $freed, fd_count()) };
    event($loop, $cancel, data => guard(sub { $freed++ }))->signal;
    counts_of_turn($loop);
    is_deeply \@seen, [undef, 1, $before], 'Loop, data and descriptor';
};

subtest 'an end releases data, the callback and the object' => sub {
    for my $end (sub ($, $event) { $event->cancel }, sub ($loop, $) { undef $$loop }) {
        my ($loop, $freed) = (Linux::Event::Loop->new, 0);
        my $event = event($loop, holding(\$freed), data => guard(sub { $freed++ }));
        $end->(\$loop, $event);
        is_deeply [$event->state, $freed], ['cancelled', 2], 'released';
        weaken $event;
        is $event, undef, 'the Loop has let go';
    }
};

done_testing;

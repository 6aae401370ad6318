use v5.36;

use Mojo::Reactor::LinuxEvent;
use Test::More;

use lib 't/lib';
use Local::Test qw(in_child refused unix_pair);

use Linux::Event::Kernel::Timer;
use Linux::Event::Test::Clock;
use Mojo::IOLoop;
use Mojo::Promise;
use Mojo::Reactor::Poll;

alarm 300;
my $reactor = Mojo::IOLoop->singleton->reactor;
my $loop    = Linux::Event::Loop->default;

sub native_timer ($after, $code) {
    return Linux::Event::Kernel::Timer->new(loop => $loop, after => $after, on_timer => $code);
}

subtest "Mojo's own order" => sub {
    for my $class (qw(Mojo::Reactor::Poll Mojo::Reactor::LinuxEvent)) {
        my ($own, @seen) = $class->new;
        my @pairs    = map { [unix_pair] } 1 .. 2;
        my $on_ready = sub ($own, $) {
            push @seen, 'io';
            $own->next_tick(sub ($) { push @seen, 'tick'; $own->stop if @seen >= 8 });
        };
        $own->io($_->[0] => $on_ready)->watch($_->[0], 0, 1) for @pairs;
        $own->start;
        is "@seen[0 .. 7]", 'io io tick tick io io tick tick', "$class: ticks run between rounds of I/O";

        $own->reset;
        $own->timer(
            0 => sub ($) {
                $own->reset;
                @seen = $own->is_running;
                $own->timer(0.01 => sub ($) { push @seen, 'on' });
            }
        );
        $own->start;
        is_deeply \@seen, [!!0], "$class: reset ends start, and is_running is false";
        $own->reset;
        $own->timer(0 => sub ($) { @seen = $own->is_running });
        $own->start;
        ok $seen[0], "$class: until the next start";
    }
};

subtest 'choosing the reactor' => sub {
    isa_ok $reactor, 'Mojo::Reactor::LinuxEvent';
    my $report = 'print ref Mojo::IOLoop->new->reactor, $INC{"EV.pm"} ? " with EV" : ""';
    is_deeply [in_child("use Mojo::IOLoop; $report")], [0, 'Mojo::Reactor::LinuxEvent'], 'by the environment';
    delete local $ENV{MOJO_REACTOR};
    like + (in_child("use Mojo::IOLoop; use Mojo::Reactor::LinuxEvent; $report"))[1],
        qr/already has a reactor.*\nMojo::Reactor::Poll/, 'too late, it warns and keeps out';
};

subtest 'further reactors are isolated' => sub {
    is $reactor->native_loop, $loop, 'the first has the default Loop';
    my ($other, @fired) = Mojo::Reactor::LinuxEvent->new;
    $reactor->timer(0 => sub ($) { push @fired, 'first' });
    $other->timer(0.001 => sub ($) { push @fired, 'other' });
    $_->start for $other, $reactor;
    is "@fired", 'other first', 'each runs only its own timers';

    my $private = $other->native_loop;
    $other->recurring(1 => sub ($) { });
    $other->next_tick(sub ($) { });
    undef $other;
    is $private->alive, 0, 'a dropped reactor takes its watchers along';
};

subtest 'watch sets the interest' => sub {
    my ($near, $far) = unix_pair();
    syswrite $far, 'x';
    my $seen;
    $reactor->io($near => sub (@) { fail 'replaced' });
    $reactor->io($near => sub ($, $writable) { $seen .= $writable ? 'w' : 'r' });
    for my $case ([rw => ()], [r => 1, 0], [w => 0, 1], ['' => 0, 0], [rw => 1, 1]) {
        my ($wanted, @interest) = @$case;
        $reactor->watch($near, @interest) if @interest;
        $seen = '';
        $loop->poll;
        is $seen, $wanted, "'$wanted'";
    }
    $seen = '';
    $reactor->io($near => sub (@) { $seen .= 'once'; ok $reactor->remove($near), 'removed' });
    $reactor->start;
    is $seen, 'once', 'removing it in the read callback prevents the write callback';
    ok !$reactor->remove($near), 'not removed twice';
    refused sub { $reactor->watch($near, 1, 1) }, 'I/O watcher not active';
    close $near;
    refused sub { $reactor->remove($near) }, 'Handle is closed';
};

subtest 'again restarts a timer' => sub {
    my $clock = Linux::Event::Test::Clock->new;
    my $fired = '';
    my $once  = $reactor->timer(10 => sub ($) { $fired .= 'o' });
    my $often = $reactor->recurring(300 => sub ($) { $fired .= 'r' });
    my $after = sub ($seconds) { $fired = ''; $clock->advance($seconds); $loop->poll; $fired };
    is $after->(9), '', 'not yet';
    $reactor->again($once);
    $reactor->again($often, 11);
    is_deeply [map { $after->($_) } 9, 1, 1, 11], ['', 'o', 'r', 'r'], 'with the old time or a new one';
    refused sub { $reactor->again($once) }, 'Timer not active';
    is_deeply [map { $reactor->remove($_) } $once, $often, $often], [!!0, !!1, !!0],
        'remove says what it found';
};

subtest 'ticks' => sub {
    my @order;
    is $reactor->next_tick(sub ($) {
        push @order, 1;
        $reactor->next_tick(sub ($) { push @order, 3 });
        }),
        undef,
        'next_tick returns undef';
    $reactor->next_tick(sub ($) { push @order, 2 });
    $reactor->one_tick;
    is "@order", '1 2 3', 'run in order, in one pass';

    @order = ();
    $reactor->next_tick(sub ($) { $loop->turn(undef) until @order; push @order, 'outer' });
    $reactor->next_tick(sub ($) { push @order, 'inner' });
    $reactor->start;
    is "@order", 'inner outer', 'one that waits does not hold up the next';
};

subtest 'starting and stopping' => sub {
    my ($ticks, @seen) = 0;
    $reactor->timer(0 => sub ($) { $reactor->one_tick; push @seen, 'tick' });
    $reactor->start;
    is "@seen", 'tick', 'start and one_tick return when nothing is left';

    my $id = $reactor->recurring(0 => sub ($) { $reactor->stop if ++$ticks >= 3 });
    native_timer(0, sub ($) { @seen = Mojo::IOLoop->is_running; Mojo::Promise->new->wait });
    $loop->run;
    is $ticks, 3, 'stop ends a native run';
    ok $seen[0] && !$reactor->is_running, 'during which the reactor was running, so wait did not nest';
    $reactor->remove($id);

    @seen = ();
    $reactor->next_tick(sub ($) {
        $reactor->timer(0 => sub ($) { $reactor->stop });
        my $distant = $reactor->timer(3600 => sub ($) { });
        $reactor->start;
        $reactor->timer(0.001 => sub ($) { push @seen, 'outer'; $reactor->remove($distant) });
    });
    $reactor->start;
    is "@seen", 'outer', 'stop ends only the inner of two starts';
};

subtest 'exceptions become error events' => sub {
    my ($near,  $far)    = unix_pair();
    my ($other, @errors) = Mojo::Reactor::LinuxEvent->new;
    $other->on(error => sub ($, $error) { push @errors, $error });
    $other->io($near => sub (@) { $other->remove($near); die "io\n" });
    $other->timer(0 => sub ($) { die "timer\n" });
    $other->next_tick(sub ($) { die "tick\n" }) for 1, 2;
    $other->start;
    is_deeply [sort @errors], ["I/O watcher failed: io\n", map { "Timer failed: $_\n" } qw(tick tick timer)],
        'one for each';
};

subtest 'reset removes only what is its own' => sub {
    my ($near, $far) = unix_pair();
    my $fired = '';
    native_timer(0.001, sub ($) { $fired .= 'native' });
    $reactor->next_tick(sub ($) {
        $reactor->io($near => sub (@) { $fired .= 'io' });
        $reactor->recurring(0 => sub ($) { $fired .= 'timer' });
        $reactor->reset;
    });
    $reactor->next_tick(sub ($) { $fired .= 'tick' });
    $reactor->start;
    $loop->run_until_idle;
    is $fired, 'native', 'the native Timer stays';
    ok !$reactor->has_subscribers('error'), 'subscribers go';
};

done_testing;

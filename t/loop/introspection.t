#!/usr/bin/env perl
use v5.36;
use lib 't/lib';

use Local::Loop    qw(timer);
use Local::Sources qw(client_of listener stream);
use Local::Test    qw(tcp_pair unix_pair wait_for);
use Test::More;

my %NONE =
    map { $_ => 0 } qw(pipe tty stream listener dgram timer signal event inotify pool tail process file);

sub same_objects ($seen, $expected, $name) {
    local $Test::Builder::Level = $Test::Builder::Level + 1;
    return is join(' ', sort @$seen), join(' ', sort @$expected), $name;
}

subtest 'an empty Loop' => sub {
    my $loop = Linux::Event::Loop->new;
    is_deeply [map { $loop->$_ } qw(count objects census why_alive)], [0, [], \%NONE, []], 'has nothing';
};

subtest 'current resources' => sub {
    my $loop = Linux::Event::Loop->new;
    my ($near, $far) = unix_pair();
    my @timers = map {
        timer($loop, sub { }, after => 60)
    } 1 .. 2;
    my @resources = (@timers, stream($loop, $near, idle_timeout => 60), listener($loop));
    $loop->watch(fh => $far);
    $loop->defer(sub { });
    is $loop->count, 4, 'count leaves out registrations, deferred calls and internal timers';
    same_objects $loop->objects, \@resources, 'objects';
    is_deeply $loop->census, { %NONE, timer => 2, stream => 1, listener => 1 }, 'census';
    ok $loop->has($_), 'has ' . ref for @resources;

    $loop->objects->@* = ();
    $loop->census->{timer} = 9;
    is_deeply [scalar $loop->objects->@*, $loop->census->{timer}], [4, 2], 'results are copies';

    my $client = client_of($resources[-1]);
    wait_for $loop, sub { $resources[-1]->accepted };
    is $loop->census->{stream}, 2, 'an accepted Stream is current';

    $_->can('close') ? $_->close : $_->cancel for $loop->objects->@*;
    is_deeply [map { $loop->$_ } qw(count objects census)], [0, [], \%NONE], 'terminal ones are not';
    ok !$loop->has($_), 'has no ended ' . ref for @resources;
};

subtest 'values that are not current' => sub {
    my ($loop, $other) = map { Linux::Event::Loop->new } 1 .. 2;
    my ($near, $far)   = unix_pair();
    my $watch    = $loop->watch(fh => $far);
    my $deferred = $loop->defer(sub { });
    for my $case (
        [unknown => undef],
        [unknown => 'Linux::Event::Kernel::Timer'],
        [unknown => 7],
        [unknown => {}],
        [unknown => bless([], 'Other'), 'Other'],
        [unknown => $loop,              ref $loop],
        [unknown => $watch,             ref $watch],
        [unknown => $deferred,          ref $deferred],
        map({ [timer => $_, ref] } timer(undef, sub { }),
            timer($other, sub { }),
            timer($loop,  sub { })->cancel),
        map({ [stream   => $_, ref] } stream(undef, $near)),
        map({ [listener => $_, ref] } listener($loop)->close),
        )
    {
        my ($type, $value, $class) = @$case;
        ok !$loop->has($value), 'has: ' . ($value // 'undef');
        is_deeply $loop->inspect($value), { type => $type, class => $class, registered => 0 }, 'inspect';
    }
};

subtest 'a one-shot Timer is current during its callback' => sub {
    my $loop = Linux::Event::Loop->new;
    my @seen;
    timer(
        $loop,
        sub ($timer) {
            @seen = ($loop->count, !!$loop->has($timer), $loop->objects, $loop->inspect($timer)->{state});
        }
    );
    $loop->poll;
    is_deeply [@seen[0, 1, 3], scalar $seen[2]->@*], [1, !!1, 'active', 1], 'inside';
    is $loop->count, 0, 'and not afterwards';
    timer($loop,
        sub ($timer) { $timer->cancel; @seen = ($loop->count, !!$loop->has($timer), $loop->objects) });
    $loop->poll;
    is_deeply \@seen, [0, !!0, []], 'nor once it has cancelled itself';
};

subtest 'inspect a Timer' => sub {
    my $loop  = Linux::Event::Loop->new;
    my $timer = timer($loop, sub { }, after => 0, every => 3600);
    $loop->poll;
    is_deeply $loop->inspect($timer),
        {
        type        => 'timer',
        class       => 'Linux::Event::Kernel::Timer',
        registered  => 1,
        state       => 'active',
        deadline    => $timer->deadline,
        interval    => 3600,
        expirations => 1,
        },
        'every key';
};

subtest 'inspect a Stream' => sub {
    my $loop = Linux::Event::Loop->new;
    my ($near, $far) = tcp_pair();
    my $stream   = stream($loop, $near);
    my %expected = (
        type          => 'stream',
        class         => 'Linux::Event::IO::Sock::Stream',
        registered    => 1,
        state         => 'active',
        transport     => 'plain',
        pending_bytes => 0,
        (map { $_ => $stream->$_ } qw(local peer)),
        (map { $_ => fileno $near } qw(fd read_fd write_fd)),
        (map { $_ => 0 } qw(read_paused read_eof read_closed write_ended write_blocked)),
    );
    is_deeply $loop->inspect($stream), \%expected, 'every key';
    $stream->pause_read;
    1 while $stream->write('x' x 500_000);
    is_deeply $loop->inspect($stream),
        { %expected, read_paused => 1, write_blocked => 1, pending_bytes => $stream->pending_bytes },
        'as they change';
};

subtest 'inspect a Listener' => sub {
    my $loop     = Linux::Event::Loop->new;
    my $listener = listener($loop);
    my %expected = (
        type       => 'listener',
        class      => 'Linux::Event::IO::Sock::Listener',
        registered => 1,
        state      => 'listening',
        fd         => $listener->fd,
        host       => '127.0.0.1',
        port       => $listener->port,
        path       => undef,
        family     => 'inet',
        accepted   => 0,
        paused     => 0,
    );
    is_deeply $loop->inspect($listener), \%expected, 'every key';
    is_deeply $loop->inspect($listener->pause), { %expected, state => 'paused', paused => 1 }, 'paused';
};

subtest 'why_alive' => sub {
    my $loop = Linux::Event::Loop->new;
    my ($near, $far) = unix_pair();
    my @deferred = map {
        $loop->defer(sub { })
    } 1 .. 3;
    $deferred[1]->cancel;
    $loop->watch(fh => $near);
    my $timer = timer($loop, sub { }, after => 60);
    is_deeply $loop->why_alive,
        [
        +{ $loop->inspect($timer)->%*, object => $timer },
        { type => 'registration', registered => 1, fd => fileno $near },
        { type => 'deferred',     pending    => 2 },
        ],
        'resources, registrations, deferred calls';
    is $loop->why_alive->[0]{object}, $timer, 'with the object itself';
    $loop->poll;
    $timer->cancel;
    $loop->io($far, 'r', sub { });
    $loop->unwatch_fd(fileno $near);
    is_deeply [map { $_->{fd} } $loop->why_alive->@*], [fileno $far], 'an io handle is a reason too';
};

subtest 'resources' => sub {
    my $loop  = Linux::Event::Loop->new;
    my $empty = $loop->resources;
    is join(' ', sort keys %$empty),
          'active_timers defer_fd epoll_fd event_capacity internal_registrations pending_deferred '
        . 'public_registration_fds public_registrations registered_fds registry_capacity '
        . 'timer_fd timer_heap_capacity', 'keys';
    is_deeply [$empty->@{qw(epoll_fd timer_fd defer_fd public_registration_fds event_capacity)}],
        [$loop->poll_fd, undef, undef, [], 8192], 'before any use';

    my @sockets = map { unix_pair() } 1 .. 3;
    $loop->watch(fh => $_) for @sockets[4, 0, 2];
    timer($loop, sub { }, after => 60);
    $loop->defer(sub { });
    $loop->defer(sub { })->cancel;
    my $before = $loop->resources->{internal_registrations};
    stream($loop, $sockets[1], idle_timeout => 60);
    my $used = $loop->resources;
    is_deeply $used->{public_registration_fds}, [sort { $a <=> $b } map { fileno $_ } @sockets[4, 0, 2]],
        'ascending';
    is_deeply [$used->@{qw(public_registrations active_timers pending_deferred)}], [3, 2, 1], 'counts';
    is $used->{internal_registrations},            $before + 1, 'a Stream is an internal registration';
    is $used->{registered_fds},                    3 + $used->{internal_registrations}, 'the sum';
    is readlink "/proc/self/fd/$used->{timer_fd}", 'anon_inode:[timerfd]',              'timer_fd';
    ok -e "/proc/self/fd/" . ($used->{defer_fd} // 'none'), 'defer_fd';
    like $used->{$_}, qr/\A\d+\z/, $_ for qw(registry_capacity timer_heap_capacity);
};

subtest 'pressure' => sub {
    my $loop = Linux::Event::Loop->new;
    my ($near, $far) = unix_pair();
    my $expected = sub (%batch) {
        my $resources = $loop->resources;
        my $part      = sub ($active, $capacity) {
            +{
                active      => $active,
                capacity    => $capacity,
                utilization => $capacity ? $active / $capacity : 0
            };
        };
        return {
            registrations => $part->($resources->@{qw(registered_fds registry_capacity)}),
            timers        => $part->($resources->@{qw(active_timers timer_heap_capacity)}),
            event_batch   => { capacity => 4, %batch },
        };
    };
    $loop->set_event_capacity(4);
    my $unused = $expected->(maximum => undef, utilization => undef);
    is_deeply $loop->pressure, $unused, 'before any wait';
    timer($loop, sub { }, after => 60);
    $loop->watch(fh => $near, write => sub { });
    $loop->poll;
    is_deeply $loop->pressure, $expected->(maximum => 1, utilization => 0.25), 'after one';
};

done_testing;

use v5.36;

use Test::More;

use lib 't/lib';
use Local::Backends qw(each_backend forked);
use Local::Test     qw(unix_pair wait_for);

use IO::Async::Function;
use Mojo::Promise;

alarm 300;
my $loop     = Linux::Event::Loop->default;
my $io_async = IO::Async::Loop->new;

# A timer that is due and a handle that is readable, which count their calls.
sub ready_watchers ($backend, $calls) {
    my ($near, $far) = unix_pair();
    syswrite $far, 'x';
    return $backend->{timer}->(0, sub (@) { $calls->{timer} = 1 }),
        $backend->{reader}->($near, sub (@) { $calls->{reader} = $far });
}

sub pause ($backend) {
    $backend->{wait}->(sub ($done) {
        $backend->{timer}->(0.01, $done);
    });
}

sub still_work_in_parent ($calls, @stops) {
    wait_for $loop, sub { keys %$calls == 2 };
    pass "the parent's watchers still work";
    $_->() for @stops;
}

each_backend 'a child goes on with inherited watchers', sub ($backend) {
    my @stops = ready_watchers($backend, \my %calls);
    my $child = sub { pause($backend); join ' ', sort(keys %calls), Linux::Event::Loop->default == $loop };
    is forked($child), 'reader timer 1', 'they fire there, on the default Loop';
    still_work_in_parent(\%calls, @stops);
};

each_backend 'a child cancels inherited watchers in silence', sub ($backend) {
    my @stops = ready_watchers($backend, \my %calls);
    is forked(sub { $_->() for @stops; pause($backend); scalar keys %calls }), 0, 'they do not fire there';
    is forked(sub { $_->() for @stops; Linux::Event::Loop->default != $loop }), 1,
        'cancelling does not take over the inherited Loop';
    is forked(sub { '' }), '', 'an exit is silent too';
    still_work_in_parent(\%calls, @stops);
};

# What a worker returns after it has waited in every way that has no loop object of its own.
sub calls_seen_by_worker ($calls) {
    %$calls = ();
    my $done  = AE::cv;
    my $timer = AE::timer 0.005, 0, $done;
    $done->recv;
    Future::IO->sleep(0.005)->get;
    return $calls->{parent} // 'none';
}

subtest 'IO::Async::Function' => sub {
    my %calls;
    my $ticker   = AE::timer 0, 0.001, sub { $calls{parent}++ };
    my $function = IO::Async::Function->new(
        code => sub ($number) {
            IO::Async::Loop->new->delay_future(after => 0.001)->get if $number % 2;
            return $number * 2, calls_seen_by_worker(\%calls);
        },
        max_worker_calls => 1,
    );
    $io_async->add($function);
    is_deeply [$function->call(args => [$_])->get], [2 * $_, 'none'], 'a worker has an empty Loop that works'
        for 1, 2;
    $function->stop->get;
    $io_async->remove($function);
};

subtest 'a Mojo subprocess' => sub {
    my (%calls, @results);
    my $ticker = Mojo::IOLoop->recurring(0.001 => sub (@) { $calls{parent}++ });
    for my $uses_mojo (0, 1) {
        Mojo::IOLoop->subprocess->run_p(sub ($) {
            Mojo::Promise->timer(0.001)->wait if $uses_mojo;
            return $$, calls_seen_by_worker(\%calls);
        })->then(sub (@values) { @results = @values }, sub ($error) { fail $error })->wait;
        isnt $results[0], $$,     'runs in a child';
        is $results[1],   'none', 'on an empty Loop that works';
    }
    Mojo::IOLoop->remove($ticker);
};

subtest 'a child forked in a Mojo callback can reset and start again' => sub {
    my $output;
    my $distant = Mojo::IOLoop->timer(3600 => sub (@) { });
    my $child   = sub {
        my $fired;
        Mojo::IOLoop->reset;
        Mojo::IOLoop->timer(0 => sub (@) { $fired = 'fired' });
        Mojo::IOLoop->start;
        return $fired;
    };
    Mojo::IOLoop->next_tick(sub ($ioloop) {
        $output = forked($child);
        $ioloop->stop;
    });
    Mojo::IOLoop->start;
    is $output, 'fired', 'with only its own timer';
    ok(Mojo::IOLoop->singleton->reactor->remove($distant), 'the parent keeps its own');
};

subtest 'a new loop object in a child starts empty' => sub {
    my $timer = AE::timer 3600, 0, sub { };
    is forked(sub { $_->new->native_loop->alive }), 0, $_
        for qw(IO::Async::Loop::LinuxEvent Mojo::Reactor::LinuxEvent);
};

done_testing;

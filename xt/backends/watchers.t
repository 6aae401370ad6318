use v5.36;

use Test::More;

use lib 't/lib';
use Local::Backends qw(each_backend);
use Local::Test     qw(fd_count loop_sleeps unix_pair wait_for);

use File::Temp qw(tempfile);
use Linux::Event::Kernel::Timer;
use Scalar::Util qw(weaken);

alarm 300;
my $loop = Linux::Event::Loop->default;
local $SIG{__WARN__} = sub ($warning) { fail "warned: $warning" };

each_backend 'a native driver runs its timers, in order and never early', sub ($backend) {
    my ($start, @fired) = Linux::Event::Kernel::Timer->now;
    my @keep = map {
        my $delay = $_;
        $backend->{timer}
            ->($delay, sub (@) { push @fired, [$delay, Linux::Event::Kernel::Timer->now - $start] });
    } -1, 0, 0.01, 0.02;
    is scalar @fired, 0, 'none fires at once';
    $loop->run_until_idle;
    is_deeply [map { $_->[0] } @fired], [-1, 0, 0.01, 0.02], 'the order';
    cmp_ok $_->[1], '>=', $_->[0], "a delay of $_->[0]" for @fired;
};

each_backend 'its own wait runs native objects', sub ($backend) {
    my $fired;
    $backend->{wait}->(sub ($done) {
        Linux::Event::Kernel::Timer->new(
            loop     => $loop,
            after    => 0.001,
            on_timer => sub ($) { $fired++; $done->() }
        );
    });
    is $fired, 1, 'the Timer fired';
};

each_backend 'a cancelled watcher is silent and leaves nothing', sub ($backend) {
    my ($near, $far) = unix_pair();
    syswrite $far, 'x';
    my $calls = 0;
    my $code  = sub (@) { $calls++ };
    my @stops = (map({ $backend->{timer}->($_, $code) } 0, 9**9**9), $backend->{reader}->($near, $code));
    is $loop->alive, 3, 'all are on the Loop, the endless timer too';
    $_->() for @stops, @stops;
    @stops = ();
    weaken $code;
    $loop->poll;
    is_deeply [$calls, $loop->alive, $code], [0, 0, undef], 'no call, no watcher, no callback';
};

each_backend 'a watcher may cancel itself and one that is also due', sub ($backend) {
    my ($calls, @stops) = 0;
    my @pairs = map { [unix_pair()] } 1, 2;
    syswrite $_->[1], 'x' for @pairs;
    my $code = sub (@) { $calls++; $_->() for splice @stops };
    @stops = map { ($backend->{reader}->($_->[0], $code), $backend->{timer}->(0, $code)) } @pairs;
    $loop->run_until_idle;
    is $calls, 1, 'one callback';
};

each_backend 'files, and pipes at their end, are readable', sub ($backend) {
    pipe my $reader, my $writer or die "pipe: $!";
    close $writer;
    open my $null, '<', '/dev/null' or die "/dev/null: $!";
    for my $fh ($reader, $null, scalar tempfile()) {
        my $is_ready;
        my $stop = $backend->{reader}->($fh, sub (@) { $is_ready = 1 });
        ok wait_for($loop, sub { $is_ready }), 'reported';
        $stop->();
    }
};

subtest 'all the frameworks can watch one handle' => sub {
    my ($near, $far) = unix_pair();
    my ($calls, @stops);
    each_backend 'watches it', sub ($backend) {
        my $index = @stops;
        push @stops, $backend->{reader}->($near, sub (@) { $calls++; $stops[$index]->() });
        is $loop->alive, scalar @stops, 'beside the others';
    };
    loop_sleeps $loop;
    syswrite $far, 'x';
    $loop->run_until_idle;
    is $calls, 4, 'each is told';
};

each_backend 'a number that was closed while watched can be watched again', sub ($backend) {
    my ($old, $old_peer) = unix_pair();
    my $number   = fileno $old;
    my $stop_old = $backend->{reader}->($old, sub (@) { });
    close $old;

    my ($new, $peer) = unix_pair();
    is fileno $new, $number, 'the number is reused';
    my $is_ready;
    my $stop = $backend->{reader}->($new, sub (@) { $is_ready = 1 });
    syswrite $peer, 'x';
    ok wait_for($loop, sub { $is_ready }), 'the new handle is reported';
    $stop->();
};

each_backend 'churn leaves no descriptor or watcher', sub ($backend) {
    my @before = (fd_count(), $loop->alive);
    for (1 .. 500) {
        my ($near, $far) = unix_pair();
        $_->() for $backend->{reader}->($near, sub (@) { }), $backend->{timer}->(60, sub (@) { });
    }
    is_deeply [fd_count(), $loop->alive], \@before, 'the counts are as before';
};

done_testing;

use v5.36;

use AnyEvent;
use AnyEvent::Impl::LinuxEvent;
use Test::More;

use lib 't/lib';
use Local::Test qw(exception in_child unix_pair wait_for);

use Scalar::Util qw(weaken);

alarm 300;
my $loop = Linux::Event::Loop->default;

subtest 'choosing the model' => sub {
    my $report = 'my $cv = AE::cv; my $w = AE::timer(0, 0, $cv); $cv->recv; print AnyEvent::detect()';
    is_deeply [in_child("use EV; use AnyEvent::Impl::LinuxEvent; $report")],
        [0, 'AnyEvent::Impl::LinuxEvent'],
        'loading it wins over EV';
    like + (in_child("use AnyEvent; use EV; BEGIN { AE::cv } use AnyEvent::Impl::LinuxEvent; $report"))[1],
        qr/\AAnyEvent uses AnyEvent::Impl::EV, so .*\nAnyEvent::Impl::EV\z/,
        'too late, it warns and keeps out';

    local $ENV{PERL_ANYEVENT_MODEL} = 'LinuxEvent';
    is_deeply [in_child("use AnyEvent; $report")], [0, 'AnyEvent::Impl::LinuxEvent'], 'by the environment';
    local $ENV{PERL_ANYEVENT_STRICT} = 1;
    like + (in_child("use AnyEvent; $report; my \$w = AE::timer(0, 0, undef)"))[1], qr/illegal cb argument/,
        'AnyEvent::Strict still sees each call';
};

package Local::Seconds {
    use overload '0+' => sub ($self, @) { $$self }, fallback => 1;
}

subtest 'a timer takes any kind of number' => sub {
    my @delays = (undef, -1, 'NaN', '0.001', 0.001, bless \(my $seconds = 0.001), 'Local::Seconds');
    my $done   = AE::cv;
    $done->begin for @delays;
    my @timers = map {
        AE::timer $_, $_ ? -1 : undef,
            sub { $done->end }
    } @delays;
    $done->recv;
    $loop->poll;
    is $loop->alive, 0, 'each fired, and none repeats';
};

subtest 'timers' => sub {
    my ($done, $ticks) = (AE::cv, 0);
    my $timer = AnyEvent->timer(interval => 1e-12, cb => sub { $done->send if ++$ticks == 3 });
    $done->recv;
    is $ticks, 3, 'an interval repeats, however short';
    weaken $timer;
    is $loop->alive, 0, 'until the last strong reference goes';

    AE::timer 0, 0, sub { fail 'called' };
    is $loop->alive, 0, 'a watcher that nobody keeps is cancelled';
    my $before = Time::HiRes::time();
    ok $_ >= $before && $_ <= Time::HiRes::time(), 'now is the date' for AE::now, AnyEvent->now;
};

subtest 'readers and writers share a descriptor, by handle or by number' => sub {
    my ($near, $far) = unix_pair();
    my %calls;
    my @watchers = (
        AnyEvent->io(fh => $near,        poll => 'r', cb => sub { $calls{r1} = 1 }),
        AnyEvent->io(fh => fileno $near, poll => 'w', cb => sub { $calls{w1} = 1 }),
        AE::io(fileno $near, 0, sub { $calls{r2} = 1 }),
        AE::io($near,        1, sub { $calls{w2} = 1 }),
    );
    $loop->poll;
    is join(' ', sort keys %calls), 'w1 w2', 'the writers';
    syswrite $far, 'x';
    $loop->poll;
    is join(' ', sort keys %calls), 'r1 r2 w1 w2', 'then the readers';
};

subtest 'a watcher keeps its handle open' => sub {
    my ($near, $far) = unix_pair();
    my $done    = AE::cv;
    my $watcher = AE::io $near, 1, $done;
    weaken $near;
    $done->recv;
    ok $near, 'while it lives';
    undef $watcher;
    ok !$near, 'and no longer';
};

subtest 'signals, idle watchers and postponed calls' => sub {
    my %calls;
    my @watchers = map {
        my $name = $_;
        AE::signal USR1 => sub { $calls{$name} = 1 }
    } qw(first second);
    push @watchers, AE::idle sub { $calls{idle} = 1 };
    AE::postpone { $calls{postponed} = 1; kill USR1 => $$ };
    wait_for $loop, sub { keys %calls == 4 };
    is join(' ', sort keys %calls), 'first idle postponed second', 'all run under a native driver';
};

subtest 'an exception leaves recv, and the Loop goes on' => sub {
    my $done     = AE::cv;
    my @watchers = (AE::timer(0, 0, sub { die "broken\n" }), AE::timer(0, 0, sub { $done->send('next') }));
    is exception(sub { $done->recv }), "broken\n", 'unchanged';
    is $done->recv,                    'next',     'the next timer fires';
};

is_deeply [in_child(<<~'PERL')], [0, ''], 'watchers that last until global destruction go in silence';
    use AnyEvent::Impl::LinuxEvent;
    our @cycles = map { [AE::timer(9, 0, sub { }), AE::io(\*STDOUT, 1, sub { }), AE::child($_, sub { })] } 0, $$;
    push @$_, $_ for @cycles;
    PERL

done_testing;

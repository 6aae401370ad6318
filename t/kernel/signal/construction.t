use v5.36;
use lib 't/lib';

use Linux::Event::Kernel::Signal;
use Local::Signals qw(blocked_signals signalfd_count subscribe);
use Local::Test    qw(refused run_perl wait_for);
use POSIX          qw(SIGHUP SIGINT SIGKILL SIGRTMAX SIGRTMIN SIGSTOP SIGTERM SIGUSR1 SIGUSR2);
use Test::More;

my $CLASS = 'Linux::Event::Kernel::Signal';

package Parent {
    use parent -norequire, 'Linux::Event::Kernel::Signal';
    sub on_signal ($self, @arguments) { $self->data("method @arguments") }
}

package Child {
    use parent -norequire, 'Parent';
}

subtest 'signals are numbers or names, without repeats' => sub {
    my @cases = (
        [SIGHUP,                                      [SIGHUP]],
        ['15',                                        [15]],
        ['INT',                                       [SIGINT]],
        [[SIGUSR2, 'SIGTERM', 'USR2', SIGHUP, 'HUP'], [SIGUSR2, SIGTERM, SIGHUP]],
        [['RTMIN', 'SIGRTMAX'],                       [SIGRTMIN, SIGRTMAX]],
    );
    is_deeply subscribe(undef, $_->[0])->signals, $_->[1], "numbers @{ $_->[1] }" for @cases;
};

subtest 'the list is a copy, in any state' => sub {
    my $signal = subscribe(undef, my $given = [SIGUSR1]);
    push @$_, SIGHUP for $given, $signal->signals;
    is_deeply $signal->cancel->signals, [SIGUSR1], 'unchanged';
};

subtest 'bad signals' => sub {
    refused sub {
        $CLASS->new(on_signal => sub { });
    }, 'signals is required';
    refused sub { subscribe(undef, []) }, 'at least one signal';
    for my $bad (0, '00', -1, 1.5, '', ' 1', "1\n", "\x{661}", 'int', 'SIG', 'ZERO', 'SIG15', undef, {}, [1])
    {
        refused sub { subscribe(undef, [SIGHUP, $bad]) }, 'positive integer or a signal name';
    }
    for my $bad (SIGKILL, SIGSTOP, 'KILL', SIGRTMIN - 1, SIGRTMAX + 1, 2**32 + 1, '9' x 30) {
        refused sub { subscribe(undef, $bad) }, 'cannot be used with signalfd', "$bad cannot be blocked";
    }
};

subtest 'other refusals' => sub {
    refused sub { $CLASS->new(signals => SIGHUP) }, 'must define on_signal';
    refused sub { Child->new(signals => SIGHUP, on_signal => $_) }, 'on_signal must be a coderef'
        for undef, 'x', [];
    refused sub { Child->new(signals => SIGHUP, z => 1, a => 2) },    'unknown options: a, z';
    refused sub { Child->new(signals => SIGHUP)->new(signals => 1) }, 'class method';
    refused sub { Child->new(signals => SIGHUP, loop => $_) },        'loop must be an object' for 'x', {};
    is blocked_signals(), '', 'nothing was blocked';
};

subtest 'construction alone changes nothing' => sub {
    my $signal = subscribe(undef, SIGUSR1);
    is_deeply [blocked_signals(), signalfd_count()], ['', 0], 'no block and no descriptor';
    is_deeply [map { scalar $signal->$_ } qw(state loop data)], ['unattached', undef, undef], 'unattached';
    ok !$signal->is_active && !$signal->is_terminal, 'neither active nor terminal';
};

subtest 'the option wins over an inherited method, for one object' => sub {
    my $loop    = Linux::Event::Loop->new;
    my $option  = sub ($self, @arguments) { $self->data("option @arguments") };
    my @signals = map { Child->new(loop => $loop, signals => SIGUSR1, @$_) } [on_signal => $option], [];
    is ref $signals[0], 'Child', 'blessed into the subclass';
    kill USR1 => $$;
    wait_for $loop, sub { $signals[1]->data };
    is_deeply [map { $_->data } @signals], [map { "$_ @{[SIGUSR1]} 1" } qw(option method)], 'same arguments';
};

is_deeply [run_perl("-M$CLASS", '-e', 'Linux::Event::Loop->new')], [0, ''], 'loading it loads Loop';

done_testing;

#!/usr/bin/env perl
use v5.36;
use lib 't/lib';

use Linux::Event::Test::Clock;
use Local::Loop    qw(real_time timer warnings_of);
use Local::Sources qw(each_source);
use Local::Test    qw(exception in_child refused wait_for);
use Test::More;
use Time::HiRes ();

my $LIMIT     = 0.005;
my $BLOCKS_AT = __LINE__ + 3;

sub block (@) {
    Time::HiRes::sleep(2 * $LIMIT);
    return;
}

my $METHOD_AT = __LINE__ + 6;

package SlowTimer {
    use parent -norequire, 'Linux::Event::Kernel::Timer';

    sub on_timer ($self) {
        main::block();
        return;
    }
}

sub reporting_loop ($reports, $seconds = $LIMIT) {
    my $loop = Linux::Event::Loop->new;
    $loop->set_stall_handler($seconds, sub ($report) { push @$reports, $report });
    return $loop;
}

subtest 'the report names the callback and where it is' => sub {
    my $loop  = reporting_loop(\my @reports);
    my $timer = SlowTimer->new(loop => $loop, after => 0);
    my $start = real_time();
    $loop->poll;
    my $elapsed = real_time() - $start;
    my $seconds = delete $reports[0]{seconds};
    cmp_ok $seconds, '>=', 2 * $LIMIT, 'seconds covers the callback';
    cmp_ok $seconds, '<=', $elapsed,   'and no more than the turn';
    is_deeply \@reports,
        [{
        object   => $timer,
        callback => 'on_timer',
        sub      => 'SlowTimer::on_timer',
        file     => __FILE__,
        line     => $METHOD_AT
        }],
        'a method';
    is $reports[0]{object}, $timer, 'the object itself';

    timer($loop, \&block);
    $loop->poll;
    is_deeply [$reports[1]->@{qw(sub line)}], ['main::block', $BLOCKS_AT], 'a named sub';
    my $line = __LINE__ + 1;
    $loop->defer(sub { block() });
    $loop->poll;
    is_deeply [$reports[2]->@{qw(sub file line)}], ['main::__ANON__', __FILE__, $line], 'an anonymous one';
};

each_source 'every kind of callback is timed' => sub ($source) {
    my $loop = reporting_loop(\my @reports);
    my ($called, $argument);
    my $probe =
        $source->{start}->($loop, sub (@arguments) { $called = 1; ($argument) = @arguments; block() });
    wait_for $loop, sub { $called };
    my ($report) = grep { $_->{callback} eq $source->{callback} } @reports;
    is $report->{object}, $source->{nested} ? $probe->{object} : $argument // $probe->{object},
        $source->{name}
        or diag explain \@reports;
};

subtest 'a callback written in C has a report too' => sub {
    my $loop = reporting_loop(\my @reports, 1e-9);
    $loop->defer(\&Time::HiRes::time);
    $loop->poll;
    is $reports[0]{sub}, 'Time::HiRes::time', 'with its name';
};

subtest 'quick callbacks and waiting are not stalls' => sub {
    my $loop  = reporting_loop(\my @reports, 0.5);
    my $clock = Linux::Event::Test::Clock->new;
    $loop->defer(sub { $clock->advance(3600) });
    $loop->poll;
    undef $clock;
    timer($loop, sub { }, after => 0.6);
    $loop->run_until_idle;
    is_deeply \@reports, [], 'nor is a jump of the test clock';
};

subtest 'stalls are in real time under a test clock' => sub {
    my $clock = Linux::Event::Test::Clock->new;
    my $loop  = reporting_loop(\my @reports);
    $loop->defer(\&block);
    $loop->poll;
    is scalar @reports, 1, 'one report';
};

subtest 'a slow callback whose exception is handled' => sub {
    my $loop = reporting_loop(\my @reports);
    $loop->set_exception_handler(sub (@) { });
    $loop->defer(sub { block(); die "broken\n" });
    $loop->poll;
    is scalar @reports, 1, 'is reported';
};

subtest 'the handler is not reported, and may die' => sub {
    my $loop  = Linux::Event::Loop->new;
    my $calls = 0;
    $loop->set_stall_handler($LIMIT, sub ($) { $calls++; block(); die "too slow\n" });
    my $timer = timer($loop, \&block);
    is exception(sub { $loop->poll }), "too slow\n", 'its exception leaves the driver';
    is_deeply [$calls, $timer->state, $loop->poll], [1, 'expired', 0], 'and the Loop is in order';
};

subtest 'without a handler it warns, until it is turned off' => sub {
    my $loop  = Linux::Event::Loop->new;
    my $stall = sub { SlowTimer->new(loop => $loop, after => 0); $loop->poll };
    is_deeply [warnings_of($stall)], [], 'off by default';
    $loop->set_stall_handler($LIMIT);
    my @warnings = warnings_of($stall);
    is scalar @warnings, 1, 'one warning';
    like $warnings[0], $_, "matching $_"
        for qr/SlowTimer::on_timer/, qr/stall\.t line $METHOD_AT\b/, qr/\d\.\d+/;
    $loop->set_stall_handler(undef);
    is_deeply [warnings_of($stall)], [], 'undef turns it off';
};

subtest 'refusals' => sub {
    my $loop = reporting_loop(\my @reports);
    refused sub { $loop->set_stall_handler($_) }, 'seconds', "a limit of $_" for -1, 'soon', 'NaN';
    refused sub { $loop->set_stall_handler(1, 'name') }, 'must be a coderef';
    $loop->defer(\&block);
    $loop->poll;
    is scalar @reports, 1, 'the earlier handler stays';
};

subtest 'LINUX_EVENT_STALL' => sub {
    my $program = <<~'PERL';
        use Linux::Event::Loop;
        use Time::HiRes ();
        sub slow { Time::HiRes::sleep(0.02) }
        for my $loop (Linux::Event::Loop->new, Linux::Event::Loop->default) {
            $loop->defer(\&slow);
            $loop->poll;
        }
        PERL
    for my $case ([0.01 => 2], [3600 => 0], ['' => 0]) {
        local $ENV{LINUX_EVENT_STALL} = $case->[0];
        my ($status, $output) = in_child($program);
        is_deeply [$status, scalar(() = $output =~ /main::slow.* line 3\b/g), $output =~ tr/\n//],
            [0, ($case->[1]) x 2], "'$case->[0]' gives $case->[1] warnings"
            or diag $output;
    }
    local $ENV{LINUX_EVENT_STALL} = 'soon';
    like + (in_child($program))[1], qr/LINUX_EVENT_STALL/, 'a bad value is named';
};

done_testing;

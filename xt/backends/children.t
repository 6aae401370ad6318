use v5.36;

use Test::More;
use Time::HiRes ();

use lib 't/lib';
use Local::Backends qw(each_backend exiting_child is_zombie);
use Local::Test     qw(exception fd_count refused wait_for);

use Linux::Event::Kernel::Process;

alarm 300;
my $loop = Linux::Event::Loop->default;

sub each_watcher ($promise, $test) { each_backend $promise, $test, 'child' }

sub zombie ($code) {
    my $pid = exiting_child($code);
    wait_for $loop, sub { is_zombie($pid) };
    return $pid;
}

sub report_of ($backend, $pid) {
    my @report;
    my $stop = $backend->{child}->($pid, sub (@arguments) { push @report, @arguments });
    die 'reported at once' if @report;
    wait_for $loop, sub { @report };
    return \@report;
}

each_watcher 'reports one child and reaps no other', sub ($backend) {
    my ($stranger, $dead, $fresh) = (zombie(1), zombie(2), exiting_child(3));
    local $? = 99;
    is_deeply report_of($backend, $fresh), [$fresh, 3 << 8], 'a new child';
    is_deeply report_of($backend, $dead),  [$dead,  2 << 8], 'one that had exited';
    is $?,                    99,        '$? is left alone';
    is waitpid($stranger, 0), $stranger, 'the other is still ours to reap';
    is $loop->alive,          0,         'nothing is left';
};

each_watcher 'a cancelled watcher leaves the status', sub ($backend) {
    my $pid = zombie(4);
    $backend->{child}->($pid, sub (@) { fail 'called' })->();
    my $descriptors = fd_count();
    $backend->{child}->($pid, sub (@) { fail 'called' })->() for 1 .. 20;
    is fd_count(), $descriptors, 'watching again costs no descriptor';
    $loop->run_until_idle;
    is_deeply report_of($backend, $pid), [$pid, 4 << 8], 'for a later watcher';
};

each_watcher 'a status that other code took is reported as lost', sub ($backend) {
    my ($pid, $status) = zombie(5);
    my $stop = $backend->{child}->($pid, sub ($, $reported) { $status = $reported });
    waitpid $pid, 0;
    $loop->run_until_idle;
    is $status, -1, 'taken while watched';
    is_deeply report_of($backend, $pid), [$pid, -1], 'taken before';
};

each_watcher 'a bad pid is refused', sub ($backend) {
    for my $pid (-1, 'abc', undef) {
        refused sub {
            $backend->{child}->($pid, sub (@) { });
        }, 'pid must be a process id';
    }
};

subtest 'every watcher of a child is told, though one dies' => sub {
    my ($pid, @statuses) = exiting_child(6);
    my $watcher = AE::child $pid, sub (@) { die "first\n" };
    IO::Async::Loop->new->watch_process($pid, sub ($, $status) { push @statuses, $status });
    Future::IO->waitpid($pid)->on_done(sub ($status) {
        push @statuses, $status;
    });
    is exception(sub { $loop->run_until_idle }), "first\n", 'the exception leaves the driver';
    $loop->run_until_idle;
    is_deeply \@statuses, [6 << 8, 6 << 8], 'the others get the status';
};

my %watch_all = (
    AnyEvent => sub ($code) {
        my @watchers = map { AE::child 0, $_ } sub (@) { }, $code;
        shift @watchers;
        return sub { @watchers = () };
    },
    'IO::Async' => sub ($code) {
        IO::Async::Loop->new->watch_process(0, $code);
        return sub { IO::Async::Loop->new->unwatch_process(0) };
    },
);

for my $framework (sort keys %watch_all) {
    subtest "$framework: a pid 0 watcher shares what it reaps" => sub {
        my ($early, %seen, $native_code) = zombie(7);
        my $process = Linux::Event::Kernel::Process->spawn(
            loop    => $loop,
            command => [$^X, '-e', 'exit 8'],
            on_exit => sub ($process) { $native_code = $process->exit_code },
        );
        Time::HiRes::sleep(0.005) until is_zombie($process->pid);

        # Reap before the Process can, as a SIGCHLD that is handled first does.
        my $stop = $watch_all{$framework}->(sub ($pid, $status) { $seen{$pid} = $status >> 8 });
        Linux::Event::_Backend::ChildWatcher::reap_all();
        wait_for $loop, sub { defined $native_code && keys %seen == 2 };
        is $native_code, 8, 'the native Process has its status';

        my ($named, $unnamed) = map { exiting_child($_) } 9, 10;
        is Future::IO->waitpid($named)->get, 9 << 8, 'so has a watcher of one pid';
        wait_for $loop, sub { keys %seen == 4 };
        is_deeply \%seen, { $early => 7, $process->pid => 8, $named => 9, $unnamed => 10 }, 'it saw them all';

        $stop->();
        my $late = zombie(11);
        $loop->poll;
        is waitpid($late, 0), $late, 'once cancelled, it reaps no more';

        my $waiting = zombie(12);
        $stop = $watch_all{$framework}->(sub ($pid, $status) { $seen{$pid} = $status >> 8 });
        wait_for $loop, sub { $seen{$waiting} };
        is $seen{$waiting}, 12, 'a new one finds a child that had exited';
        $stop->();
    };
}

done_testing;

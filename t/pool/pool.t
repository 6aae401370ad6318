use v5.36;
use lib 't/lib';

use File::Temp ();
use List::Util qw(uniq);
use Linux::Event::IO::Sock::Stream;
use Linux::Event::Pool;
use Local::Test qw(fd_count in_child refused unix_pair wait_for);
use POSIX       qw(WNOHANG);
use Test::More;

alarm 280;
my $loop      = Linux::Event::Loop->new;
my $directory = File::Temp->newdir;

# The first argument of a call names what the worker does.
my %ACTION = (
    echo  => sub (@values) { @values },
    pid   => sub () { $$ },
    rand  => sub () { rand },
    die   => sub ($exception) { die $exception },
    exit  => sub () { exit 7 },
    crash => sub () { kill KILL => $$; sleep 100 },
    code  => sub () { \&pool },
    hang  => sub ($name) { symlink $$, "$directory/$name"; sleep 100 },
);

sub pool (%options) {
    my $work = sub ($action, @arguments) { $ACTION{$action}->(@arguments) };
    return Linux::Event::Pool->new(loop => $loop, workers => 1, work => $work, %options);
}

# Returns an array, which gets the error and the result.
sub later ($pool, $arguments, @options) {
    my @outcome;
    $pool->call($arguments, @options, sub (@values) { @outcome = @values });
    return \@outcome;
}

sub outcome ($later) {
    wait_for $loop, sub { @$later };
    return @$later;
}
sub result ($pool, @arguments) { (outcome(later($pool, \@arguments)))[1] }
sub error  ($pool, @arguments) { (outcome(later($pool, \@arguments)))[0] }
sub kind   ($error)            { ref $error ? $error->type . '/' . $error->operation : $error }

sub hanging_pid ($name) {
    wait_for $loop, sub { -l "$directory/$name" };
    return readlink "$directory/$name";
}

sub finish ($pool) {
    $pool->close;
    return wait_for $loop, sub { $pool->is_terminal && !$loop->alive };
}

subtest 'work and on_start may be async' => sub {
    plan skip_all => 'needs Future' if !eval { require Future; Future->VERSION(0.49) };
    my $own_loop;
    my $pool = pool(
        on_start => sub () { $own_loop = Linux::Event::Loop->new },
        work     => sub ($how) {
            $own_loop->sleep(0.001)->then(sub { Future->$how("outcome\n") });
        },
    );
    is result($pool, 'done'), "outcome\n", 'a call gives the result of the Future';
    is error($pool, 'fail'),  "outcome\n", 'or its failure';
    finish($pool);

    local $SIG{__WARN__} = sub (@) { };
    $pool = pool(on_start => sub () { Future->fail("no database\n") });
    like error($pool, 'pid'), qr/no database/, 'a start that fails is noticed';
    finish($pool);
};

subtest 'values and exceptions cross' => sub {
    my $pool   = pool();
    my @values = (undef, "\x{263a}", { list => [1, 2] }, bless({ id => 3 }, 'Thing'), 'x' x 9_000_000);
    ok eq_array([outcome(later($pool, [echo => @values]))], [undef, @values]), 'arguments and results';
    is_deeply [outcome(later($pool, ['echo']))], [undef], 'no result';
    is error($pool, die => "no luck\n"), "no luck\n", 'a string exception';
    my $thrown = error($pool, die => bless { code => 42 }, 'Failure');
    is_deeply [ref $thrown, $thrown->{code}], ['Failure', 42], 'an object';
    like error($pool, 'code'), qr/could not send the result: Can't store CODE/, 'a result that cannot cross';
    refused sub {
        later($pool, [sub { }]);
    }, "the arguments cannot be sent to a worker: Can't store CODE";
    is result($pool, echo => 1), 1, 'and the worker goes on';
    finish($pool);
};

subtest 'a worker that ends fails only its own call' => sub {
    my $pool  = pool();
    my @calls = map { later($pool, $_) } [echo => 1], ['crash'], [echo => 2], ['exit'], [echo => 3];
    my @seen  = map { [outcome($_)] } @calls;
    is_deeply [map { $_->[1] } @seen[0, 2, 4]], [1, 2, 3], 'the others are served';
    is_deeply [map { (kind($_->[0]), $_->[0]->status) } @seen[1, 3]],
        ['process/worker', 9, 'process/worker', 7 << 8], 'the Error has the status';
    like $seen[1][0], qr/worker \d+ was killed by signal 9/, 'in words too';

    my @warnings;
    local $SIG{__WARN__} = sub ($text) { push @warnings, $text };
    kill KILL => result($pool, 'pid');
    wait_for $loop, sub { @warnings };
    like $warnings[0], qr/idle worker \d+ was killed/, 'the death of an idle one is a warning';
    is result($pool, echo => 4), 4, 'and it is replaced';
    finish($pool);
};

subtest 'a timeout or a cancel replaces the worker' => sub {
    my $pool = pool();
    my $call = $pool->call([hang => 'cancelled'], sub (@) { fail 'a cancelled call calls back' });
    my $pid  = hanging_pid('cancelled');
    my ($waiting, $next) = (later($pool, ['crash'], timeout => 0.01), later($pool, ['pid']));
    is kind(outcome($waiting)), 'timeout/call', 'a call times out in the queue';
    is_deeply [$pool->running_calls, $pool->queued_calls], [1, 1], 'and leaves it';
    $call->cancel;
    my $successor = (outcome($next))[1];
    isnt $successor, $pid, 'a new worker takes the next call';
    ok wait_for($loop, sub { !kill 0, $pid }), 'the old one is gone';
    is kind(outcome(later($pool, [hang => 'slow'], timeout => 0.05))), 'timeout/call',
        'a running call times out';
    isnt result($pool, 'pid'), $successor, 'and its worker is replaced';
    finish($pool);
};

subtest 'limits' => sub {
    my $pool  = pool(max_calls => 2, max_queue => 6);
    my @calls = map { later($pool, ['pid']) } 1 .. 7;
    is kind(outcome(pop @calls)),                    'output_limit/call', 'a full queue fails the call';
    is scalar(uniq map { (outcome($_))[1] } @calls), 3,                   'max_calls replaces workers';
    finish($pool);

    my $seeded = rand;
    $pool = pool(max_calls => 1);
    is scalar(uniq map { result($pool, 'rand') } 1 .. 3), 3, 'each has its own seed';
    finish($pool);
};

subtest 'a worker that cannot start' => sub {
    my $pool = pool(on_start => sub () { -e "$directory/database" or die "no database\n" });
    for my $call (map { later($pool, ['pid']) } 1, 2) {
        my ($error) = outcome($call);
        like kind($error) . " $error", qr{\Aprocess/worker .*could not start: no database},
            'fails the calls that wait';
    }
    mkdir "$directory/database";
    is result($pool, echo => 1), 1, 'a later call tries again';
    finish($pool);

    $pool = pool(on_start => sub () { exit 3 });
    like error($pool, 'pid'), qr/exited with code 3 before it was ready/, 'an exit is reported too';
    finish($pool);

    my @warnings;
    local $SIG{__WARN__} = sub ($text) { push @warnings, $text };
    $pool = pool(workers => 2, on_start => sub () { mkdir "$directory/seat" or die "no seat\n" });
    is result($pool, echo => 1), 1, 'one that did start serves';
    ok wait_for(
        $loop,
        sub {
            grep { /no seat/ } @warnings;
        }
        ),
        'and the other is a warning';
    finish($pool);
};

subtest 'a worker holds none of our connections' => sub {
    my ($near, $far)  = unix_pair();
    my ($kept, $peer) = unix_pair();
    my $stream = Linux::Event::IO::Sock::Stream->new(loop => $loop, fh => $near, on_data => sub (@) { });
    my $log    = File::Temp->new;
    local $ACTION{write} = sub () {
        print {$log} 'logged';
        map { syswrite($_, 'x') // 0 } $far, $kept;
    };
    my $pool = pool(keep_handles => [$kept]);
    is_deeply [outcome(later($pool, ['write']))], [undef, 0, 1], 'it can write only to a kept socket';
    is -s "$log", 6, 'and to a file';
    $stream->close;
    $far->blocking(0);
    is sysread($far, my $bytes, 1), 0, 'a Stream that we close does close';
    finish($pool);
};

subtest 'close' => sub {
    my $descriptors = fd_count();
    my $pool        = pool(workers => 2);
    my @order;
    $pool->call([echo => $_], sub ($, $value) { push @order, $value }) for ('call') x 5;
    is_deeply [$loop->inspect($pool)->@{qw(type state workers queued_calls)}], ['pool', 'active', 2, 5],
        'inspect';
    $pool->close(sub ($error) {
        push @order, $error // 'closed';
    }) for 1, 2;
    is $pool->state, 'closing', 'begins at once';
    refused sub { later($pool, []) }, 'Pool is closed';
    $loop->run_until_idle;
    is "@order", 'call call call call call closed closed', 'lets queued calls finish';
    is_deeply [$pool->state, fd_count(), waitpid -1, WNOHANG], ['closed', $descriptors, -1],
        'and leaves nothing';

    $pool = pool();
    my @calls = map { later($pool, [hang => 'closing']) } 1, 2;
    hanging_pid('closing');
    $pool->close(timeout => 0.01, sub ($error) { push @order, kind($error) });
    $loop->run_until_idle;
    is_deeply [$order[-1], map { kind(@$_) } @calls], ['timeout/close', ('closed/call') x 2],
        'its timeout ends the rest';
};

subtest 'the Future form' => sub {
    plan skip_all => 'needs Future' if !eval { require Future; Future->VERSION(0.49) };
    my $pool = pool();
    my @nested;
    $pool->call(['pid'], sub (@) { @nested = $pool->call([echo => 1, 2])->get });
    wait_for $loop, sub { @nested };
    is "@nested",                                    '1 2',  'get works inside the callback of another call';
    is scalar $pool->call([die => "no\n"])->failure, "no\n", 'a failure';
    $pool->close->get;
    is $pool->state, 'closed', 'close';
};

subtest 'workers end with their Loop, and stay with their parent' => sub {
    my $own  = Linux::Event::Loop->new;
    my $pool = pool(loop => $own);
    my $call = later($pool, [hang => 'freed']);
    wait_for $own, sub { -l "$directory/freed" };
    for my $fork (sub () { fork }, sub () { $own->fork }) {
        my $child = $fork->() // die "fork: $!";
        if (!$child) {
            my $is_refused = !eval { later($pool, ['pid']) } && $@ =~ /after fork|Pool is closed/;
            undef $own;
            POSIX::_exit($is_refused ? 0 : 1);
        }
        waitpid $child, 0;
        is $?, 0, 'a child cannot call';
    }
    $own->run_for(0.02);
    is_deeply [$pool->running_calls, @$call], [1], 'and its end harms nothing';
    undef $own;
    ok !kill(0, readlink "$directory/freed"), 'freeing the Loop ends the worker';
};

subtest 'a worker runs nothing of its parent, and dies with it' => sub {
    is_deeply [in_child(<<'PERL')], [9, "worker's END\nhanging\n"], 'its output ends with the parent';
use Linux::Event::Kernel::Timer;
use Linux::Event::Pool;
sub Noisy::DESTROY ($self) { say 'DESTROY' }
END { say 'END' }
$SIG{USR1} = sub (@) { say 'handler' };
my $noisy = bless [], 'Noisy';
Linux::Event::Kernel::Timer->new(loop => Linux::Event::Loop->default, after => 100, data => bless([], 'Noisy'), on_timer => sub (@) { });
my $loop = Linux::Event::Loop->new;
my $pool = Linux::Event::Pool->new(loop => $loop, workers => 1, work => sub ($code) { eval $code });
$pool->call([$_], sub (@) { }) for 'kill USR1 => $$; sleep 1',
    q{Linux::Event::Loop->default; END { say "worker's END" } exit}, 'say "hanging"; kill KILL => getppid; sleep 1000';
$loop->run;
PERL
};

subtest 'refusals' => sub {
    refused sub { Linux::Event::Pool->new },        'work is required';
    refused sub { pool(workers => 0) },             'workers must be a positive integer';
    refused sub { pool(max_queue => -1) },          'max_queue must be a positive integer';
    refused sub { pool(keep_handles => [3]) },      'keep_handles must be an array of open handles';
    refused sub { later(pool(loop => undef), []) }, 'must be attached';
    my $pool = pool();
    refused sub {
        $pool->call('pid', sub (@) { });
    }, 'call(): the arguments must be an array reference';
    finish($pool);
};

done_testing;

use v5.36;
use lib 't/lib';

use Linux::Event::File;
use Linux::Event::Test::Clock;
use Local::Files   qw(result_of);
use Local::Loop    qw(timer);
use Local::Sockets qw(error_is);
use Local::Test    qw(exception in_child loop_sleeps refused wait_for);
use POSIX          ();
use Scalar::Util   qw(weaken);
use Test::More;
use Time::HiRes ();

sub new_pair () {
    my $loop = Linux::Event::Loop->new;
    return ($loop, Linux::Event::File->new(loop => $loop));
}

subtest 'it loads only when used, and starts threads only for work' => sub {
    is_deeply [in_child(<<~'PERL')], [0, '0 1 2'], 'a Loop, a File, a call';
        use Linux::Event::Loop;
        sub threads () { scalar(my @all = glob '/proc/self/task/*') }
        my $loop = Linux::Event::Loop->new;
        print scalar grep { m{Event/File|Lookups} } keys %INC;
        require Linux::Event::File;
        my $files = Linux::Event::File->new(loop => $loop);
        print ' ', threads;
        $files->stat('/', sub (@) { });
        print ' ', threads;
        PERL
};

subtest 'states, and introspection' => sub {
    my ($loop, $files) = (Linux::Event::Loop->new, Linux::Event::File->new(data => 'mine'));
    refused sub { $files->stat('/', \&fail) }, 'must be attached to a Loop';
    is_deeply [$files->state, $loop->add($files)->state, $files->data], [qw(unattached active mine)], 'add';
    is $loop->alive, 0, 'an idle File does not keep the Loop going';

    my @errors;
    $files->stat('/', sub ($error, @) { push @errors, $error });
    is_deeply $loop->inspect($files),
        { type => 'file', class => ref $files, registered => 1, state => 'active', pending => 1 }, 'inspect';
    is_deeply [map { $_->{operation} // $_->{type} } $loop->why_alive->@*], [qw(file stat)], 'why_alive';
    is_deeply [$files->close->close->state, $files->is_terminal, $files->loop, @errors],
        ['closed', 1, undef], 'close';
    $loop->run_until_idle;
    error_is $errors[0], 'closed/stat';
    refused sub { $files->stat('/', @$_, \&fail) }, 'File is closed' for [], [timeout => 1];
};

subtest 'the Loop keeps a File only while it has work' => sub {
    my ($loop, $files) = new_pair;
    my @calls;
    $files->$_('/', $_ eq 'open' ? '<' : (), sub ($error, @) { push @calls, $error }) for qw(stat open);
    weaken $files;
    ok $files, 'kept';
    $loop->run_until_idle;
    is_deeply [\@calls, $files, $loop->count], [[undef, undef], undef, 0], 'and then freed';
    loop_sleeps $loop;

    ($loop, $files) = new_pair;
    my $operation = $files->stat('/', \&fail);
    undef $loop;
    is_deeply [$files->state, $operation->is_active], ['closed', 0], 'the end of the Loop ends both';
};

subtest 'callbacks may die, close and nest' => sub {
    my ($loop, $files) = new_pair;
    for my $call (['stat', '/'], ['open', '/', '<']) {
        my ($method, @arguments) = @$call;
        my $count = 0;
        $files->$method(@arguments, sub (@) { $count++; die "broken\n" }) for 1 .. 3;
        is exception(sub { $loop->run_until_idle }), "broken\n", "$method dies" for 1 .. 3;
        for (1 .. 20) {
            my $goal = $count + 2;
            my $nest = sub (@) { $count++; $loop->turn(1) while $count < $goal };
            $files->$method(@arguments, $nest) for 1, 2;
            Time::HiRes::sleep(0.002);    # so that both results are likely to come in one turn
            $loop->run_until_idle;
        }
        is $count, 43, 'every callback runs once';
    }
    $files->open('/', '<', sub (@) { $files->close; undef $files });
    $loop->run_until_idle;
    is $loop->count, 0, 'close inside a callback';
};

subtest 'a test clock does not jump past a file' => sub {
    my $clock = Linux::Event::Test::Clock->new(auto => 1);
    my ($loop, $files) = new_pair;
    my @order;
    timer($loop, sub ($) { push @order, 'timer' }, after => 3600);
    $files->read_file($^X, sub (@) { push @order, 'file' });
    $loop->run_until_idle;
    is_deeply \@order, [qw(file timer)], 'the file is first';
};

subtest 'operations stay with the parent of a fork' => sub {
    my ($loop, $files) = new_pair;
    for my $is_managed ((0, 1) x 10) {
        my $done = 0;
        $files->stat('/', sub (@) { $done++ }) for 1 .. 200;
        my $pid = ($is_managed ? $loop->fork : fork) // die "fork: $!";
        if (!$pid) {
            alarm 100;
            my $refusal = exception(sub { $files->stat('/', \&fail) }) // '';
            my $is_right =
                $is_managed ? $files->state eq 'not_inherited' && $refusal : $refusal =~ /after fork/;
            $loop = Linux::Event::Loop->new if !$is_managed;
            my @fields = result_of(Linux::Event::File->new(loop => $loop), stat => '/');
            POSIX::_exit($is_right && @fields == 13 && !$done ? 0 : 1);
        }
        waitpid $pid, 0;
        wait_for $loop, sub { $done == 200 };
        is $?, 0, 'the child has none, and a new File works there';
    }
};

subtest 'without a callback it gives a Future' => sub {
    plan skip_all => 'needs Future' if !eval { require Future; Future->VERSION(0.49) };
    my ($loop, $files) = new_pair;
    is $files->read_at($files->open($^X, '<')->get, 1, 3)->get, 'ELF',  'of the result';
    is + ($files->stat($^X)->get)[7],                           -s $^X, 'or a list';
    error_is exception(sub { $files->list($^X)->get }), 'file/list', path => $^X;
};

done_testing;

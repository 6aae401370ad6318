use v5.36;

use Test::More;

use lib 't/lib';
use Linux::Event::_Operation::Start qw(operation);
use Linux::Event::Test::Clock;
use Local::Loop qw(child_prints holding timer);
use Local::Test qw(in_child refused unix_pair wait_for);

# The callback form, which needs core Perl alone.

subtest 'sleep calls back once, from the Loop, in order with Timers' => sub {
    my ($loop, $clock, @seen) = (Linux::Event::Loop->new, Linux::Event::Test::Clock->new);
    $loop->sleep(3, sub (@arguments) { push @seen, [3, @arguments] });
    timer($loop, sub ($) { push @seen, [2] }, after => 2);
    $loop->sleep(0, sub (@arguments) { push @seen, [0, @arguments] });
    is_deeply \@seen, [], 'not inside the call';
    is $loop->alive, 3, 'each keeps the Loop alive';
    $clock->advance(5);
    $loop->run_until_idle;
    is_deeply \@seen, [[0, undef], [2], [3, undef]], 'all ran, though their handles were dropped';
};

subtest 'cancel ends it and frees the callback' => sub {
    my ($loop, $freed, $calls) = (Linux::Event::Loop->new, 0, 0);
    my $sleep = $loop->sleep(0, holding(\$freed, sub (@) { $calls++ }));
    is_deeply $loop->why_alive, [{ type => 'operation', operation => 'sleep', subject => undef }],
        'why_alive';
    $sleep->cancel->cancel;
    $loop->run_for(0.01);
    is_deeply [$calls, $freed, $loop->alive, !!$sleep->is_active], [0, 1, 0, !1], 'nothing is left';
};

subtest 'a timeout fails it' => sub {
    my ($loop, @errors) = Linux::Event::Loop->new;
    my ($near, $far)    = unix_pair();
    $loop->sleep(1000, timeout => 0.001, sub ($error) { push @errors, $error });
    $loop->readable($near, timeout => 0.002, sub ($error) { push @errors, $error });
    $loop->run_until_idle;
    is_deeply [map { [$_->type, $_->operation, $_->timeout] } @errors],
        [[timeout => sleep => 0.001], [timeout => readable => 0.002]], 'Errors';
};

subtest 'readable and writable' => sub {
    my ($loop, @seen) = Linux::Event::Loop->new;
    my ($near, $far)  = unix_pair();
    $loop->readable($near, sub ($error) { push @seen, $error // 'readable' });
    $loop->writable($near, sub ($error) { push @seen, $error // 'writable'; syswrite $far, 'x' });
    $loop->run_until_idle;
    is_deeply \@seen, [qw(writable readable)], 'each once';
};

subtest 'next_signal gives the number, and can ask again without a gap' => sub {
    my ($loop, @seen) = Linux::Event::Loop->new;
    my $again = sub ($, $number) { push @seen, $number };
    $loop->next_signal([qw(USR1 USR2)],
        sub ($, $number) { push @seen, $number; kill USR2 => $$; $loop->next_signal('USR2', $again) });
    kill USR1 => $$;
    $loop->run_until_idle;
    is_deeply \@seen, [POSIX::SIGUSR1, POSIX::SIGUSR2], 'numbers';
    is $loop->count, 0, 'no subscription is left';
};

subtest 'an operation made in Perl' => sub {
    my ($loop, @seen) = Linux::Event::Loop->new;
    my $job = sub (@tail) {
        my $start = sub ($operation, $) {
            $operation->on_cancel(sub () { push @seen, 'stopped' });
        };
        return operation(
            $loop,
            job => [
                @tail,
                sub (@got) {
                    push @seen, [map { ref ? ref : $_ } @got];
                }
            ],
            $start
        );
    };
    my @jobs = map { $job->() } 1 .. 4;
    $jobs[0]->done(1, 2);
    $jobs[0]->fail('too late');
    $jobs[1]->fail("broken\n");
    $jobs[2]->cancel;
    $jobs[3]->done;
    $jobs[3]->cancel;
    is_deeply [splice @seen], ['stopped'], 'only work in progress is stopped';
    $loop->run_until_idle;
    is_deeply [splice @seen], [[undef, 1, 2], ["broken\n"]], 'the first outcome counts';
    $job->(timeout => 0);
    $loop->run_until_idle;
    is_deeply \@seen, ['stopped', ['Linux::Event::Error']], 'a timeout stops the work first';
};

subtest 'the end of the Loop frees it with no callback' => sub {
    my ($loop, $freed) = (Linux::Event::Loop->new, 0);
    my $sleep = $loop->sleep(1000, holding(\$freed, sub (@) { fail 'called' }));
    undef $loop;
    is_deeply [$freed, !!$sleep->is_active], [1, !1], 'freed';
};

subtest 'it stays with the parent of a fork' => sub {
    my ($loop, $calls) = (Linux::Event::Loop->new, 0);
    my ($near, $far)   = unix_pair();
    $loop->readable($near, sub ($) { $calls++ });
    $loop->sleep(0, sub ($) { $calls++ });
    child_prints sub { $loop->after_fork; $loop->run_until_idle; print $calls }, 0, 'the child has none';
    syswrite $far, 'x';
    $loop->run_until_idle;
    is $calls, 2, 'the parent has both';
};

subtest 'misuse is refused, and starts nothing' => sub {
    my ($loop, $callback) = (Linux::Event::Loop->new, sub (@) { });
    refused sub { $loop->sleep(-1, $callback) },                   'sleep(): seconds must be a non-negative';
    refused sub { $loop->sleep(1, timeout => 'x', $callback) },    'timeout must be a non-negative';
    refused sub { $loop->sleep(1, colour => 1, $callback) },       'unknown options: colour';
    refused sub { $loop->sleep(1, 'timeout') },                    'odd option list';
    refused sub { $loop->readable('nonsense', $callback) },        'readable(): ';
    refused sub { $loop->next_signal('NO_SUCH_NAME', $callback) }, 'next_signal(): each signal must be';
    is $loop->alive, 0, 'nothing is alive';
};

my ($status, $output) = in_child(<<'END');
    BEGIN { unshift @INC, sub ($, $file) { die "hidden\n" if $file eq 'Future.pm'; return } }
    use Linux::Event::Loop;
    my $loop = Linux::Event::Loop->new;
    $loop->sleep(0, sub ($) { say 'slept' });
    $loop->run_until_idle;
    eval { $loop->sleep(0) } or print $@;
END
like $output, qr/\Aslept\nsleep\(\): without a callback it needs the module Future\b/,
    'without Future, the other form is refused by name';

done_testing;

use v5.36;
use lib 't/lib';

use Local::Test qw(in_child);
use Test::More;

my $START = <<~'PERL';
    use Local::Loop    qw(ready_pair timer);
    use Local::Signals qw(subscribe);
    use Local::Test    qw(wait_for);
    my ($loop, $count) = (Linux::Event::Loop->new, 0);
    PERL

for my $name (qw(INT QUIT)) {
    is_deeply [in_child($START . <<~'PERL', $name)], [0, '768 1'], "a pending $name outlasts system";
        subscribe($loop, $ARGV[0], sub ($, $, $instances) { $count += $instances });
        $loop->defer(sub { kill $ARGV[0], $$; system 'sh', '-c', 'exit 3'; print $? });
        wait_for $loop, sub { $count };
        print " $count";
        PERL
}

is_deeply [
    in_child($START . <<~'PERL')], [0, 'handler signal'], 'a Signal may be attached in its own handler';
    $SIG{USR1} = sub ($) { print 'handler'; subscribe($loop, 'USR1', sub (@) { print ' signal'; $count++ }) };
    kill USR1 => $$;
    $loop->poll;
    kill USR1 => $$;
    wait_for $loop, sub { $count };
    PERL

for my $case (map { ([$_, 0], [$_, 1]) } qw(safe immediate)) {
    is_deeply [
        in_child($START . <<~'PERL', @$case)], [0, 'done'], "sigaction: $case->[0], SA_SIGINFO $case->[1]";
        my $handler = sub (@) { timer($loop, sub ($) { $count++ }) };
        my $action  = POSIX::SigAction->new($handler, POSIX::SigSet->new, $ARGV[1] ? POSIX::SA_SIGINFO() : 0);
        $action->safe($ARGV[0] eq 'safe');
        POSIX::sigaction(POSIX::SIGUSR1(), $action) or die "sigaction: $!";
        my @pairs = map { [ready_pair()] } 1 .. 20;
        $loop->io($_->[0], 'r', sub (@) { timer($loop, sub ($) { })->cancel }) for @pairs;
        my ($parent, $sender) = $$;
        $loop->defer(sub {
            return if $sender = fork // die "fork: $!";
            select undef, undef, undef, 0.0001 while getppid == $parent && kill USR1 => $parent;
            POSIX::_exit(0);
        });
        timer($loop, sub ($) { return if $count < 500; kill KILL => $sender; waitpid $sender, 0; $loop->stop }, every => 0.01);
        $loop->run;
        print 'done';
        PERL
}

is_deeply [
    in_child($START . <<~'PERL')], [0, "timeout\n"], 'an immediate alarm still ends a wait in a callback';
    POSIX::sigaction(POSIX::SIGALRM(), POSIX::SigAction->new(sub (@) { die "timeout\n" }));
    $loop->defer(sub { eval { Time::HiRes::alarm(0.05); sleep 30 }; print $@ });
    $loop->run_until_idle;
    PERL

done_testing;

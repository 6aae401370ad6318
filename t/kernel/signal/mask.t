use v5.36;
use lib 't/lib';

use File::Temp ();

# Compiled before the library is loaded, as a program's other modules may be.
sub early_fork ()           { fork }
sub early_system (@command) { system @command }

use Linux::Event::IO::Sock::Stream;
use Local::Loop    qw(child_prints);
use Local::Signals qw(blocked_signals mask_in subscribe with_blocked);
use Local::Test    qw(in_child wait_for);
use POSIX          qw(SIGCHLD SIGHUP SIGTERM SIGUSR1 SIGUSR2);
use Test::More;

my ($HUP, $USR1, $USR2) = (SIGHUP, SIGUSR1, SIGUSR2);

subtest 'a number is blocked from its first subscriber to its last' => sub {
    my $loop  = Linux::Event::Loop->new;
    my $first = subscribe($loop, [$HUP, $USR1]);
    is blocked_signals(), "$HUP $USR1", 'one';
    my $second = subscribe($loop, [$USR1, $USR2]);
    is blocked_signals(), "$HUP $USR1 $USR2", 'two';
    $first->cancel;
    is blocked_signals(), "$USR1 $USR2", 'the other';
    $second->cancel;
    is blocked_signals(), '', 'none';
};

subtest 'only our own blocks are undone' => sub {
    my $loop = Linux::Event::Loop->new;
    with_blocked $USR1, sub {
        my $signal = subscribe($loop, [$USR1, $USR2]);
        with_blocked $HUP, sub {
            $signal->cancel;
            is blocked_signals(), "$HUP $USR1", 'those made before and during the subscription stay';
        };
    };
};

subtest '%SIG is untouched' => sub {
    my ($loop, @calls) = Linux::Event::Loop->new;
    local $SIG{USR1} = my $handler = sub ($) { push @calls, 'handler' };
    my $signal = subscribe($loop, $USR1, sub (@) { push @calls, 'Signal' });
    is $SIG{USR1}, $handler, 'the handler stays in place';
    kill USR1 => $$;
    $loop->poll;
    $signal->cancel;
    kill USR1 => $$;
    is "@calls", 'Signal handler', 'and runs only afterwards';
};

subtest 'what is pending at the end' => sub {
    for my $end ('$signal->cancel', 'undef $loop', 'say "alive"; exit') {
        is_deeply [
            in_child(<<~'PERL' . "$end; say 'alive'")], [0, "alive\n"], "does not kill the process: $end";
            use Local::Signals qw(subscribe);
            my $loop   = Linux::Event::Loop->new;
            my $signal = subscribe($loop, [qw(TERM RTMIN)]);
            kill $_, $$ for qw(TERM RTMIN RTMIN);
            PERL
    }

    my ($loop, $calls) = (Linux::Event::Loop->new, 0);
    local $SIG{USR1} = sub ($) { $calls++ };
    with_blocked $USR1, sub {
        my $signal = subscribe($loop, $USR1);
        kill USR1 => $$;
        $signal->cancel;
    };
    is $calls, 1, 'is kept if the program had blocked the number';
};

# Each way to make a child, which leaves its /proc status in a file. `dd` keeps the mask that it gets.
sub copy_status ($file) { (qw(dd if=/proc/self/status status=none), "of=$file") }

sub exec_after ($pid, $file) {
    die "fork: $!"                               if !defined $pid;
    exec copy_status($file) or POSIX::_exit(127) if $pid == 0;
    waitpid $pid, 0;
}

my %CHILD = (
    'fork'                     => sub ($file) { exec_after(fork,         $file) },
    'fork, compiled earlier'   => sub ($file) { exec_after(early_fork(), $file) },
    'system with a list'       => sub ($file) { system copy_status($file) },
    'system with a string'     => sub ($file) { system join ' ', copy_status($file) },
    'system with a program'    => sub ($file) { system {'dd'} copy_status($file) },
    'system, compiled earlier' => sub ($file) { early_system(copy_status($file)) },
    'backticks'                => sub ($file) { my $output = qx(@{[ copy_status($file) ]}) },
    'a piped open'   => sub ($file) { open my $out, '-|', copy_status($file) or die "dd: $!"; close $out },
    'a forking open' => sub ($file) { exec_after(open(my $out, '-|'), $file) },
);

subtest 'children get the mask without our blocks' => sub {
    my $loop = Linux::Event::Loop->new;
    with_blocked $USR2, sub {
        my $signal = subscribe($loop, [SIGTERM, SIGCHLD, $USR2]);
        my $ours   = blocked_signals();
        for my $how (sort keys %CHILD) {
            my $file = File::Temp->new;
            $CHILD{$how}->("$file");
            is mask_in(join '', readline $file), $USR2, $how;
            is blocked_signals(),                $ours, 'the parent keeps them';
        }
        $signal->cancel;
    };
};

subtest 'a forked child has subscriptions of its own' => sub {
    my ($loop, $calls) = (Linux::Event::Loop->new, 0);
    my $inherited = subscribe($loop, [$USR1, $USR2], sub (@) { $calls++ });
    subscribe($loop, $HUP);
    child_prints sub {
        my $own = Linux::Event::Loop->new;
        subscribe($own, $USR1, sub (@) { print 'delivered, ' });
        print 'refused, ' if !eval { $inherited->cancel } && $@ =~ /after fork/;
        undef $loop;
        kill USR1 => $$;
        $own->poll;
        print 'blocks ', blocked_signals();
    }, "refused, delivered, blocks $USR1", 'which outlast the inherited Loop';
    kill $_, $$ for $USR1, $USR2;
    $loop->poll;
    is $calls, 2, 'and the parent keeps its own';
};

subtest 'the same fork statement, in a child and again in its child' => sub {
    my $loop = Linux::Event::Loop->new;
    subscribe($loop, $USR1);
    child_prints sub {
        my @loops;
        for my $number ($USR2, $HUP) {
            push @loops, Linux::Event::Loop->new;
            subscribe($loops[-1], $number);
            my $pid = early_fork() // die "fork: $!";
            next if !$pid;
            waitpid $pid, 0;
            last;
        }
        print '[', blocked_signals(), ']';
    }, "[][$HUP][$USR2]", 'each generation blocks only its own';
};

subtest 'a thread of ours never takes a signal' => sub {
    my ($loop, @calls) = Linux::Event::Loop->new;
    require Local::Resolver;
    Local::Resolver::script('slow.test', addresses => ['127.0.0.1'], delay => 3600);
    Linux::Event::IO::Sock::Stream->connect(
        loop    => $loop,
        host    => 'slow.test',
        port    => 1,
        timeout => 0,
        on_data => sub { }
    );
    cmp_ok scalar(my @threads = glob '/proc/self/task/*'), '>', 1, 'a lookup is in progress';

    subscribe($loop, $USR1, sub (@) { push @calls, 'Signal' });
    local $SIG{USR2} = sub ($) { push @calls, 'handler' };
    kill $_, $$ for $USR2, $USR1;
    wait_for $loop, sub { @calls == 2 };
    is "@calls", 'handler Signal', 'both reach the Perl thread';
};

done_testing;

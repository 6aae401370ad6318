use v5.36;
use lib 't/lib';

use Config qw(%Config);
use if $Config{useithreads}, 'threads';

use Linux::Event::Kernel::Event;
use Local::Loop ();
use Local::Test qw(exception fd_count unix_pair);
use Test::More;

my $MANAGED = 'managed only by its creating interpreter';

# Starts the code elsewhere. The result waits for it, and gives the string that it returned.
my %START = (
    'a forked child' => sub ($code) {
        my $pid = open(my $from_child, '-|') // die "fork: $!";
        if (!$pid) { print $code->(); exit }
        return sub { my $text = join '', readline $from_child; close $from_child; $? ? "status $?" : $text };
    },
    $Config{useithreads}
    ? (
        'a thread' => sub ($code) {
            my $thread = threads->create({ scalar => 1 }, $code);
            return sub { $thread->join };
        },
        "a thread's thread" => sub ($code) {
            my $thread =
                threads->create({ scalar => 1 }, sub { threads->create({ scalar => 1 }, $code)->join });
            return sub { $thread->join };
        },
        )
    : (),
);

sub counter ($loop) {
    Linux::Event::Kernel::Event->new(
        loop     => $loop,
        on_event => sub ($self, $count) { $self->{sum} += $count }
    );
}

# The calls that are not refused as they should be.
sub managing ($event) {
    my %call = map {
        my $name = $_;
        ($name => sub { $event->$name })
    } qw(cancel data loop state is_active);
    $call{'data(1)'} = sub { $event->data(1) };
    $call{add}       = sub { Linux::Event::Loop->new->add($event) };
    return join ' ', grep { (exception($call{$_}) // '') !~ /$MANAGED/ } sort keys %call;
}

for my $where (sort keys %START) {
    my $start = $START{$where};

    subtest "$where wakes the owner" => sub {
        my $loop   = Linux::Event::Loop->new;
        my $event  = counter($loop);
        my $work   = sub { $event->signal($_) for 1 .. 1000; $event->{sum} // 'no callback' };
        my @others = map { $start->($work) } 1, 2;
        $loop->run_once(30_000) or last while ($event->{sum} // 0) < 1_001_000;
        is $_->(),        'no callback', 'the callback runs only in the owner' for @others;
        is $event->{sum}, 1_001_000,     'the sum is exact';
        $event->signal;
        $loop->poll;
        is $event->{sum}, 1_001_001, 'the end of the copies changed nothing';
    };

    subtest "$where can only signal" => sub {
        my $loop = Linux::Event::Loop->new;
        for my $event (counter($loop), counter(undef), counter($loop)->cancel) {
            my $state = $event->state;
            is $start->(sub { managing($event) })->(), '', "$state: the rest is refused";
            is $start->(sub { 0 + !!$event->is_terminal })->(), 0 + ($state eq 'cancelled'),
                'but for is_terminal';
            is $event->state, $state, 'no effect on the owner';
        }
        my $cancelled = counter(undef)->cancel;
        like $start->(sub {
            exception(sub { $cancelled->signal });
        })->(), qr/Event is cancelled/, 'not a dead one';
    };

    subtest "$where signals before attachment, and after dropping the Loop" => sub {
        my $loop  = Linux::Event::Loop->new;
        my $event = counter(undef);
        $start->(sub { $event->signal(2); '' })->();
        $loop->add($event);
        $start->(sub { undef $loop; $event->signal(3); undef $event; '' })->();
        $loop->poll;
        is $event->{sum}, 5, 'both arrive';
    };

    subtest "$where signals after the owner has cancelled" => sub {
        my $loop = Linux::Event::Loop->new;
        my ($wait, $go) = unix_pair();
        my $event = counter($loop);
        my $other =
            $start->(sub { sysread $wait, my $byte, 1; $event->signal; $event->is_terminal ? 'dead' : 'fine' }
            );
        my $before = fd_count();
        $event->cancel;
        is fd_count(), $before - 1, 'cancel closes the descriptor';
        my $successor = counter($loop);
        syswrite $go, 'x';
        is $other->(),  'fine', 'it succeeds';
        is $loop->poll, 0,      'and reaches nothing, though the number is in use again';
    };
}

subtest 'a copy that comes back through join' => sub {
    plan skip_all => 'needs ithreads' if !$Config{useithreads};
    my $loop  = Linux::Event::Loop->new;
    my $event = counter($loop);
    for my $code (sub { $event }, sub { counter(undef) }) {
        my $copy = threads->create({ scalar => 1 }, $code)->join;
        like exception(sub { $copy->signal }), qr/belongs to another interpreter/, 'cannot signal';
        is managing($copy), '', 'nor be managed';
    }
    $event->signal;
    $loop->poll;
    is $event->{sum}, 1, 'the original works';
};

done_testing;

package Local::Random::Operations;

# One-shot operations for Local::Random::World, in every form that the installed modules allow. A reader
# is a pull object whose peer writes known bytes, so whatever its reads give must be the start of those.

use v5.36;

use Linux::Event::IO::Pipe;
use Linux::Event::IO::Sock::Stream;
use Local::Test  qw(unix_pair wait_for);
use Scalar::Util ();

# Source text, since the keywords may be missing. The object may be the Loop, which the sub must not keep.
my $AWAIT = eval <<'END';    ## no critic (ProhibitStringyEval)
    use Future::AsyncAwait;
    use Future 0.49;
    async sub ($object, $method, @arguments) { Scalar::Util::weaken($object); await $object->$method(@arguments) };
END

# Starts an operation in a random form. `$on_end` gets the Error and the result, unless it is cancelled.
sub _start ($world, $actor, $object, $on_end, $method, @arguments) {
    push @arguments, timeout => $world->pick(0, 0.001, 3600) if rand() < 0.3;
    my $is_over;
    my $end = sub ($error, @result) {
        $world->fault("$actor->{name}: $method ended twice, or after its cancel") if $is_over++;
        die $error if defined $error && !ref $error;
        $on_end->($error, @result);
    };
    my $form = $world->pick('callback', $AWAIT ? qw(future await) : ());
    my $operation =
          $form eq 'callback'
        ? $object->$method(@arguments, sub (@all) { $end->(@all); $world->called($actor, $method) })
        : $form eq 'future' ? $object->$method(@arguments)
        :                     $AWAIT->($object, $method, @arguments);
    $operation->on_done(sub (@result) {
        $end->(undef, @result);
        })->on_fail($end)->retain
        if $form ne 'callback';
    push $actor->{cancels}->@*, sub () { $operation->cancel; $is_over++ };
    return;
}

sub _cancel ($world, $actor) {
    my $cancels = $actor->{cancels} // [];
    $_->() for splice @$cancels, rand @$cancels, 1;
}

sub _take ($world, $actor, $bytes) {
    $world->fault("$actor->{name}: bytes came out of order")
        if substr($actor->{unread}, 0, length $bytes, '') ne $bytes && !$actor->{is_cut};
}

my @READS = (
    ['',    'recv'],
    ["\n",  'read_line'],
    ["x\n", read_until => "x\n"],
    map { ['', read_exactly => $_] } 0,
    3, 700
);

sub _read ($world, $actor) {
    my ($ending, @read) = $world->pick(@READS)->@*;
    my $on_end = sub ($error, $bytes = undef) {
        return _take($world, $actor, $bytes . $ending) if defined $bytes && $actor->{unread} ne $bytes;
        return $actor->{unread} = ''                   if defined $bytes;
        $world->fault("$actor->{name}: EOF before its time")
            if !$error && length $actor->{unread} && !$actor->{is_cut} && !$world->{may_fail};
    };
    _start($world, $actor, $actor->{object}, $on_end, @read);
}

sub _feed ($world, $actor) {
    my $bytes = join '', map { ++$actor->{lines} . 'x' x $world->pick(1, 1, 60, 900) . "\n" } 0 .. rand 4;
    $actor->{unread} .= substr $bytes, 0, syswrite($actor->{far}, $bytes) // 0
        if $actor->{far} && !$actor->{is_cut} && !$actor->{object}->is_terminal;
}

my @READER_MOVES = (
    (\&_read) x 8,
    (\&_feed) x 5,
    (\&_cancel) x 3,
    sub ($world, $actor) {
        _start($world, $actor, $actor->{object}, sub (@) { }, $world->pick(qw(ready drained closed)));
    },
    sub ($world, $actor) { $actor->{object}->${ \$world->pick(qw(pause_read resume_read resume_read)) } },
    sub ($world, $actor) {
        return delete $actor->{far} if rand() < 0.5;
        $actor->{is_cut} = 1;
        $actor->{object}->${ \$world->pick(qw(close close_read detach)) };
    },
);

sub _reader ($world) {
    my ($class, $near, $far) = ('Linux::Event::IO::Sock::Stream', unix_pair());
    my @handle = (fh => $near);
    if (rand() < 0.5) {
        pipe my $reader, my $writer or die "pipe: $!";
        ($class, $far, @handle) = ('Linux::Event::IO::Pipe', $writer, read_fh => $reader);
    }
    $far->blocking(0);
    my $actor  = $world->new_actor('a reader', moves => \@READER_MOVES, far => $far, unread => '');
    my @tuning = (tuning => { read_size => $world->pick(7, 4001) });
    $world->enlist($actor, $class->new(loop => $world->{loop}, pull => 1, @handle, @tuning));
    _feed($world, $actor);
}

sub _waiter ($world) {
    my $wait = sub ($world, $actor) {
        my @call = $world->pick(
            [sleep => 0],
            [sleep => 3600],
            map { [$_ => $actor->{object}] } qw(readable writable)
        )->@*;
        _start($world, $actor, $world->{loop}, sub (@) { }, @call);
    };
    my ($near, $far) = unix_pair();
    $world->enlist($world->new_actor('a waiter', moves => [$wait, $wait, \&_cancel], far => $far), $near);
}

sub makers () { ((\&_reader) x 3, \&_waiter) }

# Whatever was cancelled or timed out, a reader that nobody has cut can still read all the rest.
sub settle ($world) {
    for my $actor (grep { defined $_->{unread} && !$_->{is_cut} && !$world->{may_fail} } $world->{actors}->@*)
    {
        $_->() for splice(($actor->{cancels} // [])->@*);
        delete $actor->{far};
        $actor->{object}->resume_read;
        for (my $is_at_end; !$is_at_end;) {
            my $has_ended;
            $actor->{object}->recv(
                sub ($error, $bytes = undef) {
                    ($has_ended, $is_at_end) = (1, !defined $bytes);
                    _take($world, $actor, $bytes // '');
                }
            );
            wait_for $world->{loop}, sub { $has_ended };
        }
        $world->fault("$actor->{name}: bytes were lost") if length $actor->{unread};
    }
}

1;

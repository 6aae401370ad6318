package Local::Random::Kernel;

# The actors of Local::Random::World that have no peer to compare bytes with.

use v5.36;

use Local::Resources qw(resources);
use Local::Test      qw(exception unix_pair);
use POSIX            ();

# An older valgrind has no pidfd_open.
my $LACKS_PIDFD = exception(sub {
    Linux::Event::Kernel::Process->new(
        loop    => Linux::Event::Loop->new,
        pid     => $$,
        reap    => 0,
        on_exit => sub ($) { }
    );
});
my @ROWS = grep { $_->{type} ne 'process' || ($LACKS_PIDFD // '') !~ /not implemented/ } resources();

sub _poke ($world, $actor) {
    my $object = $actor->{object};
    return if $object->is_terminal || $actor->{pokes}++ > 5;
    $actor->{row}{poke}->($object, $actor->{beside});
}

sub _end ($world, $actor) {
    my ($method, @arguments) = $actor->{row}{end}->@*;
    $actor->{object}->$method(@arguments);
    $actor->{is_ended} = 1 if $actor->{object}->is_terminal && $method ne 'signal';
}

sub _pause_or_resume ($world, $actor) {
    my @methods =
        grep { $actor->{object}->can($_) } map { ($_, "${_}_read", "${_}_output") } qw(pause resume);
    my $method = $world->pick(@methods) // return;
    $actor->{object}->$method;
}

my @RESOURCE_MOVES = (
    (\&_poke) x 4,
    \&_end, \&_pause_or_resume, sub ($world, $actor) { $world->{loop}->add($actor->{object}) }
);

sub _resource ($world, $row) {
    my $actor = $world->new_actor($row->{title}, row => $row, moves => \@RESOURCE_MOVES);
    my $log   = sub (@names) {
        map {
            my $name = $_;
            ($name => sub (@) { $world->called($actor, $name) })
        } @names;
    };
    (my $object, $actor->{beside}) = $row->{make}->($row->{class}, $log, loop => $world->{loop});
    $world->enlist($actor, $object);
}

sub _cancel ($world, $actor) { $actor->{object}->cancel; $actor->{is_ended} = 1 }

sub _raw ($world, $name, $start, @moves) {
    my $actor = $world->new_actor($name, moves => [\&_cancel, @moves], beside => [unix_pair()]);
    syswrite $actor->{beside}[1], 'x';
    $world->enlist($actor, $start->($actor->{beside}[0], sub (@) { $world->called($actor, 'callback') }));
}

sub _watch ($world) {
    my $start =
        sub ($fh, $callback) { $world->{loop}->watch(fh => $fh, read => $callback, write => $callback) };
    _raw(
        $world, 'watch', $start,
        map {
            my $method = $_;
            sub ($, $actor) { $actor->{object}->$method }
        } qw(enable_read disable_read enable_write disable_write)
    );
}

sub _io ($world) {
    _raw(
        $world, 'io',
        sub ($fh,    $callback) { $world->{loop}->io($fh, 'r', $callback) },
        sub ($world, $actor) { $actor->{object}->events($world->pick('r', 'w', 'rw', 'h', '')) }
    );
}

sub _deferred ($world) {
    _raw($world, 'defer', sub ($, $callback) { $world->{loop}->defer($callback) });
}

sub makers () {
    return \&_watch, \&_io, \&_deferred, map {
        my $row = $_;
        sub ($world) { _resource($world, $row) }
    } @ROWS;
}

# A child outlives its Loop.
sub clear_up ($world) {
    for my $actor (grep { $_->{name} eq 'Process' && !$_->{object}->exited } $world->{actors}->@*) {
        my $pid = $actor->{object}->pid;
        kill KILL => $pid and waitpid $pid, 0 if waitpid($pid, POSIX::WNOHANG()) == 0;
    }
}

1;

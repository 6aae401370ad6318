package Local::Random::World;

# One Loop under random calls, which are also made from inside its callbacks. The seed fixes the choices,
# though not the order in which the kernel reports.
#
# An actor is { name, object, moves, calls, is_ended }, and what its maker adds. A move is a sub that
# takes the world and the actor.

use v5.36;

use Linux::Event::Loop;
use Local::Random::Kernel;
use Local::Random::Operations;
use Local::Random::Streams;
use Local::Test  qw(exception fd_count);
use Scalar::Util qw(weaken);

my $MOVES     = 150;
my $DEEPEST   = 4;
my $ON_A_WHIM = "a callback died on purpose\n";
my @MAKERS =
    (Local::Random::Streams::makers(), Local::Random::Kernel::makers(), Local::Random::Operations::makers());

# Returns the promises that were broken. With `may_fail`, any system call may fail for good.
sub faults_of ($class, $seed, %options) {
    my ($descriptors, @faults, @watched) = fd_count();
    srand $seed;
    local $SIG{__WARN__} = sub ($warning) { push @faults, "warned: $warning" if !$options{may_fail} };
    my $world = bless { %options, faults => \@faults, watched => \@watched, actors => [], depth => 0 },
        $class;
    $world->attempt(sub { $world->_live });
    %$world = (faults => \@faults, is_over => 1);

    push @faults, map { "$_->[0] was not freed" } grep { defined $_->[1] } @watched;
    push @faults, 'descriptors leaked: ' . (fd_count() - $descriptors) if fd_count() != $descriptors;
    return map { "seed $seed: $_" } @faults;
}

sub pick ($self, @choices) { $choices[rand @choices] }

sub fault ($self, $text) { push $self->{faults}->@*, $text }

sub expect_freed ($self, $name, $value) {
    push $self->{watched}->@*, [$name, $value];
    weaken $self->{watched}[-1][1];
    return $value;
}

sub new_actor ($self, $name, %fields) {
    return $self->expect_freed("the record of $name", { name => $name, calls => {}, %fields });
}

sub enlist ($self, $actor, $object) {
    $actor->{object} = $self->expect_freed($actor->{name}, $object);
    push $self->{actors}->@*, $actor;
}

# Every callback comes through here.
sub called ($self, $actor, $name) {
    return $self->fault("$actor->{name}: $name after its Loop") if $self->{is_over};
    $self->fault("$actor->{name}: $name after the end")         if $actor->{is_ended};
    $actor->{calls}{$name}++;
    $actor->{is_ended} = 1 if $name eq 'on_close';
    return                 if $self->{moves_left} <= 0 || $self->{depth} >= $DEEPEST;

    local $self->{depth} = $self->{depth} + 1;
    $self->_move(rand() < 0.5 ? $actor : undef) while rand() < 0.4;
    die $ON_A_WHIM if rand() < 0.05;
    return;
}

# A random call may be refused, since it is made in any state. No other exception is right.
sub attempt ($self, $code) {
    my $error    = exception($code) // return 1;
    my $is_right = ref $error ? $self->{may_fail} : $error =~ /\Q$ON_A_WHIM/ || $error =~ /\A[\w:>-]+\(\): /;
    $is_right ||= $self->{may_fail} && $error !~ /internal error/;
    $self->fault("threw: $error") if !$is_right;
    return 0;
}

my @WORLD_MOVES = (
    (sub ($self) {
        $self->pick(@MAKERS)->($self) if $self->{actors}->@* < 24;
    }) x 8,
    (sub ($self) {
        $self->{loop}->turn(0);
    }) x 10,
    sub ($self) { $self->{loop}->run_for(0.001) },
    sub ($self) { $self->{loop}->stop },
    sub ($self) { $self->{loop}->inspect($_) for $self->{loop}->objects->@*; $self->{loop}->why_alive },
    sub ($self) { $self->{loop}->set_exception_handler(rand() < 0.5 ? \&_ignore_whims : undef) },
    sub ($self) { $self->{loop}->poll_fd if rand() < 0.2 },
    sub ($self) { $self->@{qw(loop moves_left)} = (undef, 0) if rand() < 0.1 },
);

sub _ignore_whims ($exception, $) { die $exception if $exception ne $ON_A_WHIM }

sub _move ($self, $actor = undef) {
    return                                      if $self->{moves_left}-- <= 0;
    $actor //= $self->pick($self->{actors}->@*) if rand() < 0.6;
    return $self->attempt(sub { $self->pick($actor->{moves}->@*)->($self, $actor) })
        if $actor && $actor->{object};
    return $self->attempt(sub { $self->pick(@WORLD_MOVES)->($self) });
}

sub _live ($self) {
    $self->@{qw(loop moves_left)} = ($self->expect_freed('the Loop', Linux::Event::Loop->new), $MOVES);
    $self->_move while $self->{moves_left} > 0;
    $self->attempt(sub { Local::Random::Streams::settle($self) })    if $self->{loop};
    $self->attempt(sub { Local::Random::Operations::settle($self) }) if $self->{loop};
    $self->{is_over} = 1;
    Local::Random::Kernel::clear_up($self);
    %$_ = (name => $_->{name}) for $self->{actors}->@*;
}

1;

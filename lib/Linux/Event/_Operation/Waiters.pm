package Linux::Event::_Operation::Waiters;

# The one-shot operations that wait for one object, by name.

use v5.36;

use Scalar::Util qw(refaddr weaken);

use Linux::Event::_Operation::Start qw(closed_error);

our $VERSION = '0.300';

sub new ($class) { bless {}, $class }

sub add ($self, $name, $operation) {
    my ($waiting, $key) = ($self->{$name} //= {}, refaddr $operation);
    state $count = 0;
    $waiting->{$key} = [$count++, $operation];
    weaken $waiting;
    $operation->on_cancel(sub () { delete $waiting->{$key} if $waiting });
    return;
}

sub has ($self, $name) { scalar %{ $self->{$name} // {} } }

# Removes and returns them, oldest first.
sub take ($self, $name) {
    return map { $_->[1] } sort { $a->[0] <=> $b->[0] } values %{ delete $self->{$name} // {} };
}

sub done ($self, $name, @result) {
    $_->done(@result) for $self->take($name);
    return;
}

sub fail ($self, $name, $error = undef) {
    $_->fail($error // closed_error($name)) for $self->take($name);
    return;
}

1;

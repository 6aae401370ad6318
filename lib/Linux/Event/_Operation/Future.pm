package Linux::Event::_Operation::Future;

# The Future of an operation, and of whatever is built on one: sequences, convergents and async subs. It
# knows its Loop, so `get` can drive it, and it reports a failure that nobody has looked at.

use v5.36;

use parent 'Future';

use B            ();
use Carp         ();
use Scalar::Util ();

use Linux::Event::_Core::Native     ();
use Linux::Event::_Operation::Group ();

our $VERSION = '0.300';

# Future's own frames are never the place of a mistake.
our @CARP_NOT = qw(Future Future::PP Future::_base);

sub new ($prototype, @) {
    my $self  = $prototype->SUPER::new;
    my $group = ref $prototype ? _state($prototype)->{group} : undef;
    return $group ? _join($self, $group) : $self;
}

sub _of_loop ($loop) {
    return _join(__PACKAGE__->new, Linux::Event::_Operation::Group->of($loop));
}

sub for_async_sub ($loop) { _make_async(_of_loop($loop)) }
sub AWAIT_CLONE   ($self) { _make_async($self->new) }

# AWAIT_IS_CANCELLED and AWAIT_CHAIN_CANCEL run at every suspension, and are XS. A sub whose Future is dropped
# would never resume, and Mojolicious drops that of an action.
sub _make_async ($self) {
    _mark_async($self);
    $self->on_cancel(\&_stop_async);
    return _state($self)->{group} ? $self->retain : $self;
}

sub of_operation ($loop, $operation) {
    my $self = _of_loop($loop);
    _state($self)->{operation} = $operation;
    return $self->on_cancel(\&_cancel_operation);
}

# The operation's callback, through which the Loop keeps the Future alive.
sub resolver ($self) {
    return sub ($error, @result) {
        return $self->done(@result) if !defined $error;
        _state($self)->@{qw(is_unheld failure)} = (B::svref_2object($self)->REFCNT == 1, "$error");
        return $self->fail($error);
    };
}

sub await ($self) {
    return $self if $self->is_ready;
    my ($group, $operation) = _state($self)->@{qw(group operation)};
    my $loop = ($group && $group->loop) // Carp::croak('get(): the Future has no Loop to run');

    # The child of a fork inherits no operation.
    return $self->cancel if $operation && !$operation->is_active;
    until ($self->is_ready) {
        Carp::croak('get(): the Future can never be ready: its Loop has nothing to wait for')
            if !$loop->alive && !$loop->count;
        $loop->turn;
    }
    return $self;
}

sub wrap_cb ($self, $method, $code) {
    _state($self)->{listeners}++ if $method ne 'on_done';
    return $self->SUPER::wrap_cb($method, $code);
}

# Keeping a Future is not looking at it.
sub retain ($self) {
    return $self if $self->is_ready || _state($self)->{retained};
    _state($self)->{retained} = $self;
    return $self->on_ready(\&_release);
}

sub _release ($self) {
    my $state = _state($self);
    delete $self->{reported} if !--$state->{listeners} && _is_pure_perl($self);
    return delete $state->{retained};
}

# Promise libraries call this for its effects, and drop the sequence.
sub then ($self, @arguments) {
    my $sequence = $self->SUPER::then(@arguments);
    return defined wantarray ? $sequence : $sequence->retain;
}

# A resumed sub returns what these do. Mojo::Promise would adopt the Future, and report its failure again.
sub AWAIT_DONE ($self, @result)  { $self->done(@result);  return undef }
sub AWAIT_FAIL ($self, @failure) { $self->fail(@failure); return undef }

# Future's own takes anything but a Future for a coderef, and a Mojo::Promise is neither.
sub _chain_cancel ($self, $awaited) {
    return $awaited->isa('Future') ? $self->SUPER::AWAIT_CHAIN_CANCEL($awaited) : ();
}

sub DESTROY ($self) {
    local ($@, $!, $?) = ('', 0, 0);
    my $state = $self->udata(__PACKAGE__) // {};
    $state->{group}->remove($state->{place}) if $state->{group};
    _report_if_lost($self, $state)           if $self->is_failed && !$self->is_cancelled;
    my $next = Future->can('DESTROY');
    return $next && $self->$next;
}

sub CLONE_SKIP (@) { 1 }

sub _state ($self) {
    return $self->udata(__PACKAGE__) // do { $self->set_udata(__PACKAGE__, my $state = {}); $state };
}

sub _join ($self, $group) {
    $self->set_udata(__PACKAGE__, { group => $group, place => $group->add($self) });
    return $self;
}

sub _cancel_operation ($self) {
    my $operation = _state($self)->{operation};
    return $operation && $operation->cancel;
}

sub _is_pure_perl ($self) { Scalar::Util::reftype($self) eq 'HASH' }

# Future::PP notes whether a failure was passed on. Without that note, only an operation's Future that had
# no holder and no listener is known to be lost.
sub _report_if_lost ($self, $state) {
    my $is_lost = $state->{is_unheld} && !$state->{listeners};
    if (_is_pure_perl($self)) {
        $is_lost = !$self->{reported};

        # A convergent Future copies the failure of a part that had failed already, and leaves no note.
        $_->failure for grep { $_ && $_->is_failed } ($self->{subs} // [])->@*;
    }
    return if !$is_lost || ($state->{group} && $state->{group}->is_cancelling);
    my $failure = $state->{failure} // $self->failure // return;
    return warn 'Linux::Event: nobody looked at this failure: ' . ("$failure" =~ s/\n?\z/\n/r);
}

1;

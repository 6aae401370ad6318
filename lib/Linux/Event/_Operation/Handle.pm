package Linux::Event::_Operation::Handle;

# An operation. Programs get it from the callback form, for `cancel` and `is_active`. _Operation/Start.pm
# describes the other methods. The native callback is passed the operation, the Error and the result.

use v5.36;

use Linux::Event::_Core::Native qw(call callbacks forward hide_imports set_callbacks);

our $VERSION = '0.300';

forward(operation => result => qw(is_active is_pending));
hide_imports();

sub cancel ($self) {
    my $hook = _take_hook($self);
    $hook->() if call($self, 'operation.cancel') && $hook;
    return $self;
}

sub done ($self, @result) { _finish($self, undef, @result) }
sub fail ($self, $error) { _finish($self, $error) }

sub done_now ($self, @result) {
    return if !$self->is_pending;
    my $deliver = callbacks($self);
    _take_hook($self);
    call($self, 'operation.cancel');
    $deliver->($self, undef, @result);
    return;
}

sub on_cancel ($self, $hook) {
    return if !$self->is_pending;
    my $deliver = callbacks($self);
    Linux::Event::_Core::Native::data($self, $hook);
    set_callbacks(
        $self,
        sub ($operation, $error, @result) {
            my $due = _take_hook($operation);
            $due->() if $due && defined $error;
            $deliver->($operation, $error, @result);
        }
    );
    return;
}

# `$change` turns what the core passes into the Error and the result.
sub convert ($self, $change) {
    my $deliver = callbacks($self);
    return set_callbacks($self, sub ($operation, @passed) { $deliver->($operation, $change->(@passed)) });
}

# The hook is in `data`, which the operation gives up at its end.
sub _take_hook ($self) {
    my $hook = Linux::Event::_Core::Native::data($self) // return undef;
    Linux::Event::_Core::Native::data($self, undef);
    return $hook;
}

sub _finish ($self, @arguments) {
    return if !$self->is_pending;
    my $deliver = callbacks($self);
    _take_hook($self);
    set_callbacks($self, sub ($operation, @) { $deliver->($operation, @arguments) });
    call($self, 'operation.finish');
    return;
}

sub CLONE_SKIP (@) { 1 }

1;

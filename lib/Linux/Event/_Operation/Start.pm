package Linux::Event::_Operation::Start;

# One-shot operations, in both forms. A method that is one ends with
#
#     return operation($loop, $name, \@tail, sub ($operation, $options) { ... }, $has_options);
#
# `@tail` is what follows the method's own arguments: options, and perhaps a coderef. `timeout` is always
# taken. Others are refused, unless $has_options says that the sub has the core check them. The method
# returns a handle or a Future. The sub starts the work, and if it dies there is no operation. It may give
# $operation to the core (engine/operation.rs), or keep it and use these methods:
#
#   done(@result), fail($error)  the callback runs in the next turn; nothing happens once it is over
#   done_now(@result)            only from a callback of the Loop: calls back at once, so no cancel comes between
#   on_cancel($code)             runs if the program cancels it or it times out; not when the Loop is freed,
#                                and not in the child of a fork
#   is_pending                   false once it has a result or was cancelled
#
# When the object closes, fail what is pending with closed_error($name). An operation does not keep its Loop
# alive. It keeps the hook and the program's callback until it is over.

use v5.36;

use Exporter     qw(import);
use Scalar::Util qw(reftype);

use Linux::Event::_Core::Native      qw(call callbacks create set_callbacks);
use Linux::Event::_Core::Options     qw(pairs);
use Linux::Event::_Core::Refusal     qw(refuse);
use Linux::Event::_Operation::Handle ();

our $VERSION   = '0.300';
our @EXPORT_OK = qw(closed_error operation);

sub operation ($loop, $name, $tail, $start, $has_options = 0) {
    my @options  = @$tail;
    my $callback = @options % 2 && (reftype($options[-1]) // '') eq 'CODE' ? pop @options    : undef;
    my $options  = @options                                                ? pairs(@options) : undef;
    my $common   = $options && $has_options ? { timeout => delete $options->{timeout} }      : $options;
    refuse('the object must be attached to a Loop') if !$loop;
    load_future()                                   if !$callback;

    my $operation =
        create('Linux::Event::_Operation::Handle', scalar => 'operation.new', $loop, $name, $common);
    my $future   = $callback ? undef : Linux::Event::_Operation::Future::of_operation($loop, $operation);
    my $receiver = $callback // Linux::Event::_Operation::Future::resolver($future);
    set_callbacks($operation, sub ($, @arguments) { $receiver->(@arguments) });
    _start($operation, $start, $options);
    return $operation if $callback;

    my $deliver   = callbacks($operation);
    my $arguments = call($operation, 'operation.take');
    $deliver->($operation, @$arguments) if $arguments;
    return $future;
}

sub _start ($operation, $start, $options) {
    local $@ = undef;
    return if eval { $start->($operation, $options); 1 };
    my $failure = $@;
    call($operation, 'operation.cancel');
    die $failure;
}

sub future_for_async_sub ($loop) {
    load_future();
    return Linux::Event::_Operation::Future::for_async_sub($loop);
}

sub load_future () {
    state $is_loaded;
    return if $is_loaded;
    local ($@, $!) = ('', 0);
    refuse('without a callback it needs the module Future, 0.49 or later: install that, or pass a coderef')
        if !eval { require Future; Future->VERSION(0.49); 1 };
    $is_loaded = require Linux::Event::_Operation::Future;
    return;
}

sub closed_error ($name) {
    return Linux::Event::Error->new(type => 'closed', operation => $name, message => 'the object was closed');
}

1;

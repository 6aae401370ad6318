package Linux::Event::_Stream::Operations;

# The one-shot operations of Stream, Pipe and TTY. A read that is the operand of `await` stays in XS.

use v5.36;

use Scalar::Util ();

use Linux::Event::_Core::Native     qw(call);
use Linux::Event::_Core::Options    qw(non_negative);
use Linux::Event::_Core::Refusal    qw(refuse);
use Linux::Event::_Operation::Read  ();
use Linux::Event::_Operation::Start qw(operation);

our $VERSION = '0.300';

sub recv      ($stream, @tail) { _read($stream, recv      => undef, \@tail) }
sub read_line ($stream, @tail) { _read($stream, read_line => undef, \@tail) }

sub read_until ($stream, $delimiter = undef, @tail) {
    refuse('delimiter must be a non-empty byte string')
        if ref $delimiter || !length $delimiter || !utf8::downgrade($delimiter .= '', 1);
    return _read($stream, read_until => $delimiter, \@tail);
}

sub read_exactly ($stream, $count = undef, @tail) {
    return _read($stream, read_exactly => non_negative(count => $count), \@tail);
}

sub _read ($stream, $method, $argument, $tail) {
    my $loop      = call($stream, 'resource.last_loop');
    my $is_future = @$tail % 2 == 0;
    my $item;
    my $start = sub ($operation, $) {
        $item = call($stream, 'stream.read_now', $method, $argument) if $is_future;
        return defined $item
            ? $operation->done_now($item)
            : call($stream, 'stream.read_later', $method, $argument, $operation);
    };
    return operation($loop, $method, $tail, $start);
}

sub wait_for ($stream, $milestone, @tail) {
    my $start = sub ($operation, $) {
        if (my $error = Linux::Event::_Core::Native::last_error($stream)) {
            Linux::Event::_Core::Native::private_hash($stream)->{is_error_received} = 1;
            return $operation->fail($error);
        }
        $operation->convert(sub ($error) {
            $error // (undef, $stream);
        }) if $milestone eq 'ready';
        return call($stream, 'stream.wait_for', $milestone, $operation);
    };
    return operation(call($stream, 'resource.last_loop'), $milestone, \@tail, $start);
}

sub is_error_received ($stream) {
    return call($stream, 'stream.is_error_received')
        || Linux::Event::_Core::Native::private_get($stream, 'is_error_received');
}

# Whether the exception came from one of this object's operations.
sub is_own_error ($stream, $exception) {
    return 0 if !($exception isa Linux::Event::Error);
    my $last = Linux::Event::_Core::Native::last_error($stream);
    return ($exception->{source_id} // 0) == call($stream, 'stream.id')
        || ($last && Scalar::Util::refaddr($last) == Scalar::Util::refaddr($exception));
}

1;

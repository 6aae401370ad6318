package Linux::Event::_Worker::Awaitable;

# Lets a sub that a worker runs be an `async sub`.

use v5.36;

use Exporter     qw(import);
use Scalar::Util qw(blessed);

our $VERSION   = '0.300';
our @EXPORT_OK = qw(awaited);

# What a sub returned, or if that is an awaitable, its result. Dies of its failure. A plain Future cannot
# wait by itself, so the worker's Loop, if it has one, is turned here.
sub awaited ($loop, @returned) {
    my ($awaitable) = @returned;
    return @returned if !(@returned == 1 && blessed $awaitable && $awaitable->can('AWAIT_WAIT'));
    $loop->turn(undef) while $loop && !$awaitable->AWAIT_IS_READY;
    return $awaitable->AWAIT_WAIT;
}

1;

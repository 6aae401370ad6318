package Linux::Event::_Operation::Read;

# The native awaitable of a read, which only `await` ever sees. Its other AWAIT_ methods are XS.

use v5.36;

use Linux::Event::_Core::Native     qw(call);
use Linux::Event::_Operation::Start ();

our $VERSION = '0.300';

sub AWAIT_CLONE ($self) {
    return Linux::Event::_Operation::Start::future_for_async_sub(call($self, 'operation.loop'));
}

sub CLONE_SKIP (@) { 1 }

1;

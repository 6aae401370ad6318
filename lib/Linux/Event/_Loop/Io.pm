package Linux::Event::_Loop::Io;

# The handle that `io` returns. Its methods are XS.

use v5.36;

use Linux::Event::_Core::Refusal ();
use Linux::Event::_Loop::Watch   ();

our $VERSION = '0.300';

# For XS, which knows only plain open handles.
sub _descriptor ($handle) {
    return Linux::Event::_Loop::Watch::fd_of($handle) if ref $handle || ref \$handle eq 'GLOB';
    return $handle                                    if Linux::Event::_Loop::Watch::is_descriptor($handle);
    return Linux::Event::_Core::Refusal::refuse('fd must be a non-negative integer');
}

sub CLONE_SKIP (@) { 1 }

1;

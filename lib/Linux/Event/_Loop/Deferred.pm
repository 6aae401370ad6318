package Linux::Event::_Loop::Deferred;

# The handle that `defer` and `defer_fork` return. Its `cancel` is XS.

use v5.36;

use Linux::Event::_Core::Native qw(forward hide_imports);

our $VERSION = '0.300';

forward(deferred => result => 'is_active');
hide_imports();

sub CLONE_SKIP (@) { 1 }

1;

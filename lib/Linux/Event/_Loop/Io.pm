package Linux::Event::_Loop::Io;

# The handle that `io` returns. Its methods are XS.

use v5.36;

use Linux::Event::_Loop::Watch ();

our $VERSION = '0.200';

# For XS, which knows only plain open handles.
sub _descriptor ($handle) {
    my $is_handle = ref $handle || ref \$handle eq 'GLOB';
    return $is_handle
        ? Linux::Event::_Loop::Watch::fd_of($handle)
        : Linux::Event::_Loop::Watch::check_fd($handle);
}

sub CLONE_SKIP (@) { 1 }

1;

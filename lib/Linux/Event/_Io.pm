package Linux::Event::_Io;

# The handle that `io` returns. Its methods are XS.

use v5.36;

use Linux::Event::_Registration ();

our $VERSION = '0.200';

# For XS, which knows only plain open handles.
sub _descriptor ($handle) {
    my $is_handle = ref $handle || ref \$handle eq 'GLOB';
    return $is_handle
        ? Linux::Event::_Registration::fd_of($handle)
        : Linux::Event::_Registration::check_fd($handle);
}

sub CLONE_SKIP (@) { 1 }

1;

package Linux::Event::_Io;

# The handle that `io` returns. Its `cancel` is XS.

use v5.36;

use Linux::Event::_Native       qw(call hide_imports);
use Linux::Event::_Registration ();

our $VERSION = '0.200';

hide_imports();

sub events ($self, @interest) {
    return call($self, 'io.events', map { defined && !ref ? "$_" : undef } @interest);
}

# For XS, which knows only plain open handles.
sub _descriptor ($handle) {
    my $is_handle = ref $handle || ref \$handle eq 'GLOB';
    return $is_handle ? Linux::Event::_Registration::fd_of($handle) : Linux::Event::_Registration::check_fd($handle);
}

sub CLONE_SKIP (@) { 1 }

1;

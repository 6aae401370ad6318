package Linux::Event::_Loop::Watch;

# The handle that `watch` returns. `cancel` and `fh` are XS.

use v5.36;

use Linux::Event::_Core::Native  qw(forward hide_imports);
use Linux::Event::_Core::Refusal qw(refuse);

our $VERSION = '0.300';

forward(watch => result  => qw(fd lean loop));
forward(watch => nothing => qw(disable_read disable_write enable_read enable_write));
hide_imports();

sub data ($self) { Linux::Event::_Core::Native::data($self) }

sub CLONE_SKIP (@) { 1 }

# For XS, which knows only plain open handles.
sub fd_of ($handle) {
    local $@ = undef;
    my $fd = defined $handle && eval { fileno $handle };
    return is_descriptor($fd) ? $fd : refuse('fh has no file descriptor');
}

sub is_descriptor ($fd) { defined $fd && !ref $fd && $fd =~ /\A[0-9]+\z/ && $fd < 2**31 }

1;

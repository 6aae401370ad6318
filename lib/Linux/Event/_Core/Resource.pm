package Linux::Event::_Core::Resource;

# The base class of every resource: attachment, `data`, and no copy for a new thread.

use v5.36;

use Linux::Event::_Core::Native qw(call hide_imports);

our $VERSION = '0.300';

hide_imports();

*data = \&Linux::Event::_Core::Native::data;

sub CLONE_SKIP (@) { 1 }

sub _attach_to_loop ($self, $loop) {
    call($self, 'resource.attach', $loop);
    return $self;
}

1;

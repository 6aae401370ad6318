package Linux::Event::IO::TTY;

use v5.36;

use parent 'Linux::Event::_Stream::Base';

use Linux::Event::Loop               ();
use Linux::Event::_Core::Native      qw(call hide_imports private_get);
use Linux::Event::_Stream::Construct ();

our $VERSION = '0.300';

hide_imports();

sub new ($class, @options) {
    my $is_terminal = sub ($fh) { -t $fh };    ## no critic (ProhibitInteractiveTest)
    return Linux::Event::_Stream::Construct::new_on_handles($class, 'a TTY or PTY', $is_terminal, @options);
}

sub size ($self) { call($self, 'tty.size')->@* }

sub raw_mode ($self, @is_on) {
    return call($self, 'tty.is_raw') if !@is_on;
    call($self, 'tty.set_raw', $is_on[0] ? 1 : 0);
    return $self;
}

sub owns_handles ($self) { private_get($self, 'owns_handles') ? 1 : 0 }

1;

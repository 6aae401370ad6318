package Linux::Event::IO::Pipe;

use v5.36;

use parent 'Linux::Event::_Stream::Base';

use Linux::Event::Loop ();
use Linux::Event::_Core::Refusal;
use Linux::Event::_Stream::Construct ();

our $VERSION = '0.300';

sub new ($class, @options) {
    return Linux::Event::_Stream::Construct::new_on_handles(
        $class,
        'a pipe or FIFO',
        sub ($fh) { -p $fh }, @options
    );
}

1;

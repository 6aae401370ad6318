package Linux::Event::Timer;

use v5.36;

use parent 'Linux::Event::Kernel::Timer';

our $VERSION = '0.300';

1;

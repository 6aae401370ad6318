package Linux::Event::IO::Sock;

use v5.36;

our $VERSION = '0.300';

1;

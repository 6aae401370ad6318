package Linux::Event::IO::Sock;

use v5.36;

our $VERSION = '0.200';

1;

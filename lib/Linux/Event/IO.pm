package Linux::Event::IO;

use v5.36;

our $VERSION = '0.300';

1;

package Linux::Event;

use v5.36;

our $VERSION = '0.300';

1;

package Linux::Event::Framer::U32BE;

# Lets a distribution depend on this framer by name. Linux::Event::Framer declares it.

use v5.36;

our $VERSION = '0.300';

1;

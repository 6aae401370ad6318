package Linux::Event::_Pool::Message;

# What crosses between a Pool and a worker: an array through Storable, behind a 32-bit length.
#
# The Pool sends the arguments of a call. The worker sends a word and its values: `ready`, `result` and
# what `work` returned, `died` and the exception, or `broken` and the reason.

use v5.36;

use Exporter qw(import);
use Storable ();

our $VERSION   = '0.300';
our @EXPORT_OK = qw(decode encode max_size);

sub max_size () { 2**31 - 1 }

# Returns the bytes, or undef and the reason.
sub encode ($values) {
    local $@ = undef;
    my $bytes = eval { Storable::freeze($values) } // return (undef, _reason($@));
    return length $bytes < max_size() - 4 ? $bytes : (undef, 'more than 2 GiB');
}

# Returns the array, or undef and the reason.
sub decode ($bytes) {
    local $@ = undef;
    return eval { Storable::thaw($bytes) } // (undef, _reason($@));
}

sub _reason ($exception) { ($exception || 'not a message') =~ s/,? at \S+ line \d+.*//sr }

1;

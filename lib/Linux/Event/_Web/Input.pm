package Linux::Event::_Web::Input;

# The handle that is a request's psgi.input: on a string, or on an unlinked file for a long body.

use v5.36;

use IO::File       ();
use PerlIO::scalar ();

use Linux::Event::_Core::Native qw(call private_hash);

our $VERSION = '0.300';

sub open_string ($bytes, $handle = undef) {
    open $handle, '<:raw', \$bytes or die "cannot open a string: $!";
    return $handle;
}

# A connection's on_message. False if the request has been given up.
sub spool ($connection, $bytes, @) {
    local ($!, $,, $\) = (0, undef, undef);
    my $file = private_hash($connection)->{body_file} //= _temporary_file();
    return ($file && print {$file} $bytes) || _give_up($connection);
}

# `$bytes` are the end of the body, and `$no_input` is the handle of requests that have none. Undef if the
# request has been given up.
sub open_body ($connection, $bytes, $is_long, $no_input) {
    local $! = 0;
    return length $bytes ? open_string($bytes) : open_string('', $no_input) if !$is_long;
    return undef                                                            if !spool($connection, $bytes);
    my $file = private_hash($connection)->{body_file};
    return seek($file, 0, 0) ? delete private_hash($connection)->{body_file} : _give_up($connection);
}

sub _temporary_file () {
    open my $file, '+>', undef or return undef;
    binmode $file;
    return $file;
}

sub _give_up ($connection) {
    print {*STDERR} "Linux::Event::Web::Server: cannot keep a request's body in a temporary file: $!\n";
    close $_ for delete private_hash($connection)->{body_file} // ();
    call($connection, 'http.fail');
    return undef;
}

1;

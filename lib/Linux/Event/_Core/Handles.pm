package Linux::Event::_Core::Handles;

# Perl's filehandles, as resources adopt them and make them.

use v5.36;

use Exporter   qw(import);
use IO::Handle ();
use POSIX      ();

use Linux::Event::_Core::Native  qw(call call_number);
use Linux::Event::_Core::Refusal qw(refuse);

our $VERSION   = '0.300';
our @EXPORT_OK = qw(descriptor_of empty_buffers handle_for open_descriptor open_socket pin unread);

my %PASS_TO_HANDLE = map { $_ => call_number("$_.pass_to_handle") } qw(dgram listener stream);

*pin = \&Linux::Event::_Core::Native::pin;

# Makes POSIX::_exit write corked output. It is here since only the classes that use this module cork any.
Linux::Event::_Core::Native::follow_posix_exit();

# For a handle that is to be adopted. Undef if it is not open. A listening IO::Socket::SSL is not tied.
sub descriptor_of ($handle) {
    refuse(   'the handle is tied, or has a layer that may encrypt or compress, which would be bypassed; '
            . 'give a plain handle, and for TLS use the tls option or start_tls')
        if Linux::Event::_Core::Native::is_indirect($handle) || $handle isa IO::Socket::SSL;
    return Linux::Event::_Core::Native::descriptor_of($handle);
}

# Writes the output that PerlIO holds, and returns the input that it has read ahead.
sub empty_buffers ($reader, $writer) {
    my $holds_input = $reader && Linux::Event::_Core::Native::count_read_ahead($reader);
    for my $layer ($holds_input ? PerlIO::get_layers($reader) : ()) {
        refuse("the handle has read ahead through the layer :$layer, so its input cannot be taken over")
            if $layer !~ /\A(?:unix|perlio|stdio|pending|utf8)\z/;
    }
    refuse("cannot flush the handle: $!") if $writer && !Linux::Event::_Core::Native::flush_output($writer);
    return $holds_input ? Linux::Event::_Core::Native::take_read_ahead($reader) : '';
}

# Puts bytes in front of whatever the handle would read next.
sub unread ($handle, $bytes) {
    return if !length $bytes || Linux::Event::_Core::Native::unread($handle, $bytes);
    refuse('cannot put unread input back into the handle');
}

# `$how` is `&=` for the descriptor itself, or `&` for a duplicate.
sub open_socket ($fd, $how) { open_descriptor($fd, '+<', $how) }

sub open_descriptor ($fd, $mode, $how = '&=') {
    local $^F = -1;    # or Perl would take close-on-exec off a low number
    open my $handle, "$mode$how:raw", $fd or refuse("cannot make a handle for descriptor $fd: $!");
    $handle->autoflush(1) if $mode ne '<';
    return $handle;
}

# A socket that the core made gets its handle only when the program asks for one.
sub handle_for ($object, $family, $fd) {
    return undef if !defined $fd;
    return Linux::Event::_Core::Native::pinned($object, $fd) // do {
        my $handle = open_socket($fd, '&=');
        pin($object, $handle, 1);
        call($object, $PASS_TO_HANDLE{$family});
        $handle;
    };
}

1;

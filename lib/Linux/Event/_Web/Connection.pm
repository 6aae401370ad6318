package Linux::Event::_Web::Connection;

# A Stream that speaks HTTP. xs/xsubs/web.c runs the application, and has _respond and _write_body.

use v5.36;

use parent 'Linux::Event::IO::Sock::Stream';

use Linux::Event::_Core::Handles qw(open_socket unread);
use Linux::Event::_Core::Native  qw(call callback_meta hide_imports set_callbacks table);
use Linux::Event::_Stream::Class ();
use Linux::Event::_Stream::Tasks ();
use Linux::Event::_Web::Exchange ();
use Linux::Event::_Web::Input    ();

our $VERSION = '0.300';

my %ALWAYS =
    map { $_ => 1 } qw(psgi.nonblocking psgi.streaming psgix.input.buffered psgix.harakiri psgix.cleanup);

hide_imports();

# Makes a Listener's recipe serve the application of these options.
sub adapt_recipe ($recipe, $options, $context) {
    my %constants = (
        %ALWAYS,
        'psgi.version'      => [1, 1],
        'psgi.input'        => Linux::Event::_Web::Input::open_string(''),
        'psgi.errors'       => \*STDERR,
        'psgi.multiprocess' => $options->{multiprocess} ? 1 : 0,
        'psgi.multithread'  => 0,
        'psgi.run_once'     => 0,
    );
    my $table = table(
        callback_meta($recipe),
        on_protocol => _request_handler($options->{app}, $context, \%constants),
        on_message  => \&Linux::Event::_Web::Input::spool,
        on_error    => \&Linux::Event::_Stream::Class::warn_of_stream_error,
    );
    $recipe->{tasks} = $context->{tasks} = Linux::Event::_Stream::Tasks->new;
    call($recipe, 'http.serve', $options, $recipe->{tls} ? 1 : 0);
    return set_callbacks($recipe, $table);
}

# A recipe demands this. The protocol takes all input.
sub on_data (@) { }

# The value of psgix.io. It is a duplicate, so that the application may watch it and close it.
sub lend ($self) {
    return undef if !($self isa Linux::Event::_Web::Connection) || $self->transport || $self->is_terminal;
    return undef if !call($self, 'http.lend');
    local $! = 0;
    my $handle = open_socket(fileno $self->fh, '&');
    unread($handle, call($self, 'http.buffered_input'));
    return $handle;
}

1;

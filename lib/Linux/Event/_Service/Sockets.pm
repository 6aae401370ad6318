package Linux::Event::_Service::Sockets;

# The sockets of a Service. Listeners that are never attached bind them, and remove their files.

use v5.36;

use Linux::Event::Address            ();
use Linux::Event::IO::Sock::Listener ();
use Linux::Event::_Core::Handles     qw(open_socket);

our $VERSION = '0.300';

sub bind ($class, @sources) {
    my @listeners = map {
        Linux::Event::IO::Sock::Listener->new(%$_, stream => { on_data => sub (@) { } })
    } @sources;
    return bless { listeners => \@listeners, handles => [map { $_->fh } @listeners] }, $class;
}

sub adopt ($class, @handles) {
    $_->blocking(0) for @handles;
    return bless { listeners => [], handles => \@handles, owns_handles => 1 }, $class;
}

sub addresses ($self) {
    return map { Linux::Event::Address->new(getsockname $_) } $self->{handles}->@*;
}

sub files ($self) {
    return grep { defined && !/\A\0/ } map { $_->path } $self->{listeners}->@*;
}

# Handles that are the worker's only copies, so that closing one lets go of the socket.
sub for_worker ($self) {
    my @copies = map { open_socket(fileno $_, '&') } $self->{handles}->@*;
    $self->{owns_handles} = 1;
    $self->close;
    return @copies;
}

sub close ($self) {
    $_->close for splice $self->{listeners}->@*;
    my @handles = splice $self->{handles}->@*;
    CORE::close $_ for grep { $self->{owns_handles} && defined fileno $_ } @handles;
    return;
}

1;

package Linux::Event::_Stream::Recipe;

# A Listener's `stream` recipe, and the making of a Stream from it. The native half has the policy, and the
# callbacks and `data` that each Stream starts with. XS reads the fields `name` and `tls`.

use v5.36;

use Linux::Event::_Core::Handles qw(open_socket);
use Linux::Event::_Core::Native  qw(call create data is_native);
use Linux::Event::_Core::Options qw(class_values);
use Linux::Event::_Core::Refusal qw(refuse);
use Linux::Event::_Stream::Class ();
use Linux::Event::_Stream::Tasks ();

our $VERSION = '0.300';

my $STREAM = 'Linux::Event::IO::Sock::Stream';
sub CLONE_SKIP (@) { 1 }

sub new ($package, $given) {
    refuse('stream must be a hash reference') if ref $given ne 'HASH';
    my %options = %$given;
    my $class =
        Linux::Event::_Stream::Class->of(exists $options{class} ? _class_name($options{class}) : $STREAM);
    my $name = $class->{name};
    refuse(
        "$name is set up for TLS, but the recipe has no tls key: give tls, or tls => 0 to serve in the clear")
        if !exists $options{tls} && ($class->{tls} || $name->can('tls_defaults'));

    my $self = create($package, hash => 'stream_setup.recipe', $class, \%options);
    my $kept = Linux::Event::_Stream::Class::kept_options(\%options);
    %$self = (name => $name, class => $class, %$kept);
    if ($options{task}) {
        my $on_ready = $kept->{given}{on_ready} // $class->{methods}{on_ready};
        $self->{tasks} = Linux::Event::_Stream::Tasks->new($options{task});
        $kept->{given}{on_ready} = $self->{tasks}->on_ready($on_ready);
    }
    $self->{tls} = create(
        'Linux::Event::_Opaque',
        scalar => 'tls.load',
        $options{tls}, class_values($name, 'tls_defaults')
    ) if $options{tls};
    $class->install_callbacks($self, $kept);
    data($self, $options{data});
    return $self;
}

# Whether XS can make each Stream by itself, since no Perl code has to see it first.
sub is_direct ($self, $loop) {
    return 1 if $self->{is_always_direct};
    return
          !$self->{class}{needs_perl}
        && $self->{name}->can('new') == $STREAM->can('new')
        && $loop->can('add') == \&Linux::Event::Loop::add;
}

sub make_direct ($self) { $self->{is_always_direct} = 1 }

# Makes and attaches the Stream through its class's `new`. After an exception the connection is closed.
sub accept_connection ($self, $listener) {
    my ($fd,   $peer) = call($listener, 'listener.take_arrival')->@*;
    my ($loop, $fh)   = (call($listener, 'listener.loop'), open_socket($fd, '&='));
    my $stream;
    local $@ = undef;
    return if eval {
        $stream = $self->{name}->new(
            fh        => $fh,
            peer      => $peer,
            data      => data($self),
            transport => $self->{tls} && create('Linux::Event::TLS', scalar => 'tls.accept', $self->{tls}),
            $self->{given}->%*,
            _accepted => $self,
        );
        die "$self->{name}->new did not return a Stream\n"
            if !(is_native($stream) && $stream->isa($STREAM));
        $loop->add($stream) if !call($stream, 'stream.is_closed') && !call($loop, 'loop.has', $stream);
        call($listener, 'listener.register_accepted', $stream);
        1;
    };
    my $failure = $@;
    call($stream, 'resource.discard') if is_native($stream);
    close $fh                         if defined fileno $fh;
    die $failure;
}

sub _class_name ($name) {
    return "$name"
        if !ref $name && length $name && Linux::Event::_Stream::Class::kind_of($name) eq 'stream-socket';
    refuse("stream class must name $STREAM or a loaded subclass of it");
}

1;

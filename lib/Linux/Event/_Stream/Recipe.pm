package Linux::Event::_Stream::Recipe;

# A Listener's `stream` recipe, and the making of a Stream from it.

use v5.36;

use Symbol qw(qualify_to_ref);

use Linux::Event::IO::Sock::Stream ();
use Linux::Event::_Core::Handles   qw(open_socket);
use Linux::Event::_Core::Native    qw(call create is_native);
use Linux::Event::_Core::Options   qw(anything check class_values coderefs hash_reference);
use Linux::Event::_Core::Refusal   qw(refuse);
use Linux::Event::_Stream::Tasks   ();

our $VERSION = '0.200';

my $STREAM         = 'Linux::Event::IO::Sock::Stream';
my %SOCKET_OPTIONS = Linux::Event::_Options::Socket::stream_rules();
my %RULES          = (
    coderefs(@Linux::Event::_Stream::Class::CALLBACKS, 'task'),
    class => \&_class_name,
    data  => \&anything,
    tls   => \&_tls,
    Linux::Event::_Stream::Class::rules(),
    %SOCKET_OPTIONS,
);

sub new ($package, $given) {
    my $options = check(\%RULES, hash_reference(stream => $given));
    refuse('task cannot be combined with pull => 0') if $options->{task} && !($options->{pull} //= 1);
    my %settings = $options->%{ grep { exists $options->{$_} } keys %SOCKET_OPTIONS };
    my $class    = Linux::Event::_Stream::Class->of($options->{class} // $STREAM,
        { %$options, socket_options => %settings ? \%settings : undef });
    my $callbacks = Linux::Event::_Stream::Construct::given_callbacks($options);
    refuse(
        "$class->{name} is set up for TLS, but the recipe has no tls key: give tls, or tls => 0 to serve in the clear"
    ) if !defined $options->{tls} && ($class->{tls} || $class->{name}->can('tls_defaults'));
    $class->check_callbacks($callbacks, 1);
    refuse($_) for $class->input_complaint($callbacks) // ();

    my $self = bless { class => $class, callbacks => $callbacks, data => $options->{data} }, $package;
    if ($options->{task}) {
        $self->{tasks} = Linux::Event::_Stream::Tasks->new($options->{task});
        $callbacks->{on_ready} =
            $self->{tasks}->on_ready($callbacks->{on_ready} // $class->{methods}{on_ready});
    }
    $self->{tls} = _load_tls($class->{name}, $options->{tls}) if $options->{tls};
    return $self;
}

# What lets XS make each Stream by itself, or undef if some Perl code has to see it first.
sub template ($self, $loop) {
    my $class = $self->{class};
    my $name  = $class->{name};
    return undef if $class->{consumer} || $class->{methods}{configure_socket};
    return undef if grep { $name->can($_) != $STREAM->can($_) } qw(new _attach_to_loop);
    return undef if $loop->can('add') != \&Linux::Event::Loop::add;
    return [
        *{ qualify_to_ref("${name}::", 'main') }{HASH}, $class->{policy},
        $class->callback_table($self->{callbacks}),     $self->{data},
        $class->{overrides_write},                      $self->{tls},
    ];
}

# Makes and attaches the Stream through its class's `new`. After an exception the connection is closed.
sub accept_connection ($self, $listener) {
    my ($fd,   $peer) = call($listener, 'listener.take_arrival')->@*;
    my ($loop, $fh)   = (call($listener, 'listener.loop'), open_socket($fd, '&='));
    my $stream;
    local $@ = undef;
    return if eval {
        $stream = $self->{class}{name}->new(
            fh        => $fh,
            peer      => $peer,
            data      => $self->{data},
            transport => $self->{tls} && create('Linux::Event::TLS', scalar => 'tls.accept', $self->{tls}),
            $self->{callbacks}->%*,
            $self->{class}{pull} ? (pull => 1) : (),
            _accepted => 1,
            _retuned  => $self->{class},
        );
        die "$self->{class}{name}->new did not return a Stream\n"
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

sub _class_name ($, $name) {
    return "$name"
        if !ref $name && length $name && Linux::Event::_Stream::Class::kind_of($name) eq 'stream-socket';
    refuse("stream class must name $STREAM or a loaded subclass of it");
}

sub _tls ($name, $keys) {
    return 0 if defined $keys && !ref $keys && !$keys;
    return hash_reference($name, $keys);
}

sub _load_tls ($name, $given) {
    return create('Linux::Event::_Opaque', scalar => 'tls.load', $given, class_values($name, 'tls_defaults'));
}

1;

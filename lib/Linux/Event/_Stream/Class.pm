package Linux::Event::_Stream::Class;

# What a Stream, Pipe or TTY class says about its objects. A class is examined once, at its first use.
# The native half of the record has its policy, and its table of callbacks is shared by its objects.

use v5.36;

use Linux::Event::_Core::Callbacks qw(try_callback);
use Linux::Event::_Core::Handles   qw(open_socket);
use Linux::Event::_Core::Native
    qw(call call_runtime callback_meta create note_override own_callbacks set_callbacks table);
use Linux::Event::_Core::Options        qw(class_values);
use Linux::Event::_Core::Refusal        qw(refuse);
use Linux::Event::_Stream::Consumer     ();
use Linux::Event::_Stream::Declarations ();
use Linux::Event::_Stream::Operations   ();

our $VERSION = '0.300';

my @CALLBACKS    = call_runtime('stream_setup.callback_names')->@*;
my %KIND_OF_BASE = (
    'Linux::Event::IO::Sock::Stream' => 'stream-socket',
    'Linux::Event::IO::Pipe'         => 'pipe',
    'Linux::Event::IO::TTY'          => 'tty',
);

my %examined;

sub CLONE (@)      { %examined = () }
sub CLONE_SKIP (@) { 1 }

sub of ($, $name) { $examined{$name} //= _examine($name) }

sub kind_of ($name) {
    my ($base) =
        grep { UNIVERSAL::isa($name, $_) } sort keys %KIND_OF_BASE;    ## no critic (ProhibitUniversalIsa)
    return $base ? $KIND_OF_BASE{$base} : 'other';
}

# What an object keeps of its constructor's or its recipe's options, through every transition.
sub kept_options ($options) {
    my %callbacks = map { $options->{$_} ? ($_ => $options->{$_}) : () } @CALLBACKS;
    return { given => \%callbacks, tuning => { ($options->{tuning} // {})->%* } };
}

# The class of a live object, and what it has kept.
sub of_object ($package, $object) {
    my $meta  = callback_meta($object) // return;
    my $class = $package->of($meta->{name});
    return ($class, $meta->{kept} // { given => own_callbacks($object, $class), tuning => {} });
}

# A consumer that is being replaced still needs its slots.
sub install_callbacks ($self, $object, $kept = undef) {
    $kept->{had_consumer} = 1 if $kept && $self->{consumer};
    my $hook = $self->{hook};
    my $meta = { name => $self->{name}, kept => $kept, callbacks => { configure_socket => $hook } };
    my %subs = (
        on_error         => \&warn_of_stream_error,
        configure_socket => $hook && \&_configure_attempt,
        $self->{methods}->%*,
        $kept                          ? $kept->{given}->%*                                            : (),
        $kept && $kept->{had_consumer} ? Linux::Event::_Stream::Consumer::callbacks($self->{consumer}) : (),
    );
    note_override($object, $self->{overrides_write});
    set_callbacks($object, table($meta, %subs));
    call($object, 'tty.set_resize_callback', $subs{on_resize} ? 1 : 0) if $kept && $self->{kind} eq 'tty';
    return;
}

sub _examine ($name) {
    my %methods = map { $_ => scalar $name->can($_) } @CALLBACKS;
    delete @methods{ grep { !$methods{$_} } @CALLBACKS };
    my %declared =
        map { $_ => Linux::Event::_Stream::Declarations::inherited($name, $_) } qw(framer consumer tls);
    my ($kind, $hook) = (kind_of($name), scalar $name->can('configure_socket'));
    refuse("$name has socket_options or configure_socket, but is not a Linux::Event stream-socket class")
        if $kind ne 'stream-socket' && ($hook || $name->can('socket_options'));
    my $consumer = $declared{consumer} && Linux::Event::_Stream::Consumer::examine($declared{consumer});

    my @facts = ($name, $kind, \%methods, $hook || undef, $declared{framer}, $consumer && $consumer->{flags});
    push @facts, map { class_values($name, $_) } qw(stream_tuning socket_options);
    my $self = create(__PACKAGE__, hash => 'stream_setup.class', @facts);
    %$self = (
        name            => $name,
        kind            => $kind,
        methods         => \%methods,
        hook            => $hook,
        consumer        => $consumer,
        tls             => $declared{tls},
        overrides_write => $name->can('write') != Linux::Event::_Stream::Base->can('write'),
        needs_perl      => $consumer
            || $hook
            || $name->can('_attach_to_loop') != Linux::Event::_Core::Resource->can('_attach_to_loop'),
    );
    $self->install_callbacks($self);
    Linux::Event::_Stream::Direct::allow_class($name, $self) if !$self->{needs_perl} && !$self->{tls};
    Linux::Event::_Stream::Declarations::mark_used($name);
    return $self;
}

# The attempt's socket is the core's to close, so the hook gets a duplicate.
sub _configure_attempt ($stream, $fd, $address) {
    my $hook      = callback_meta($stream)->{callbacks}{configure_socket};
    my $complaint = try_callback(sub () {
        my $fh      = open_socket($fd, '&');
        my $failure = try_callback($hook, $stream, $fh, 'connect', $address);
        close $fh;
        die "$failure\n" if defined $failure;
    });
    call($stream, 'stream.hook_died', $complaint) if defined $complaint;
    return;
}

# A pull object may fail in a write, just before the read that will get the Error.
sub warn_of_stream_error ($stream, $error) {
    return if call($stream, 'stream.is_error_routine', $error->type, $error->operation, $error->errno // 0);
    my $loop = call($stream, 'stream.is_pull') && call($stream, 'resource.last_loop');
    return _warn_unless_received($stream, $error) if !$loop;
    return Linux::Event::Loop::defer($loop, sub () { _warn_unless_received($stream, $error) });
}

sub _warn_unless_received ($stream, $error) {
    return if Linux::Event::_Stream::Operations::is_error_received($stream);
    my $peer  = call($stream, 'stream.peer');
    my $place = $peer && ($peer->path || $peer->host && $peer->host . ' port ' . $peer->port);
    return warn ref($stream) . ($place ? " to $place" : '') . " failed, and has no on_error: $error\n";
}

1;

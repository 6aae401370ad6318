package Linux::Event::_StreamClass;

# What a Stream, Pipe or TTY class says about its objects. A class is examined once, at its first use.

use v5.36;

use Linux::Event::_Consumer      ();
use Linux::Event::_Declarations  ();
use Linux::Event::_Native        qw(create note_override set_callbacks table);
use Linux::Event::_Options       qw(class_options non_negative one_of positive seconds);
use Linux::Event::_Refusal       qw(refuse);
use Linux::Event::_SocketOptions qw(stream_rules);

our $VERSION = '0.200';

our @CALLBACKS = qw(
    on_data on_message on_messages on_ready on_transport_ready on_drain on_eof on_error on_close
);
our @TIMEOUTS = qw(idle_timeout read_timeout write_timeout);
our %TUNING   = (
    (map { $_ => positive() } qw(read_size max_buffer)),
    (map { $_ => \&non_negative } qw(read_budget_bytes read_batch_bytes message_batch_size)),
    (map { $_ => \&non_negative } qw(high_watermark low_watermark max_pending_bytes)),
    (map { $_ => \&seconds } @TIMEOUTS),
    write_coalescing => one_of(qw(replies turn off)),
);

my %KIND_OF_BASE = (
    'Linux::Event::IO::Sock::Stream' => 'stream-socket',
    'Linux::Event::IO::Pipe'         => 'pipe',
    'Linux::Event::IO::TTY'          => 'tty',
);
my %SOCKET_OPTIONS = stream_rules();

my %examined;

sub CLONE (@) { %examined = () }

sub of ($, $name) {
    return $examined{$name} //= _examine($name);
}

sub kind_of ($name) {
    my ($base) =
        grep { UNIVERSAL::isa($name, $_) } sort keys %KIND_OF_BASE;    ## no critic (ProhibitUniversalIsa)
    return $base ? $KIND_OF_BASE{$base} : 'other';
}

# The class as a Listener's recipe retunes it.
sub retuned ($self, $tuning) {
    my $copy = bless { %$self, tuning => { $self->{tuning}->%*, %$tuning } }, ref $self;
    return $copy->_with_policy;
}

# The callback that input goes to, or undef for a native consumer.
sub input_callback ($self, $batch_size = $self->{tuning}{message_batch_size}) {
    return
          $self->{consumer} ? undef
        : !$self->{framer}  ? 'on_data'
        : $batch_size       ? 'on_messages'
        :                     'on_message';
}

# Why an object with these constructor callbacks could not take input, or undef.
sub input_complaint ($self, $given) {
    my $name = $self->input_callback // return undef;
    return undef if $given->{$name} || $self->{methods}{$name};
    return $name eq 'on_data'
        ? 'a readable raw object requires on_data'
        : 'a readable framed object requires on_message or on_messages, whichever its batch size calls for';
}

# Refuses constructor callbacks that this class would never call. A recipe may serve both batch modes.
sub check_callbacks ($self, $given, $is_recipe = 0) {
    for my $name (grep { $given->{$_} } qw(on_data on_message on_messages)) {
        refuse("a native consumer cannot be combined with $name") if $self->{consumer};
        refuse('on_data requires a raw ordered-byte class')       if $self->{framer}  && $name eq 'on_data';
        refuse("$name requires a framed ordered-byte class")      if !$self->{framer} && $name ne 'on_data';
        next if $is_recipe || $name eq $self->input_callback;
        refuse('on_message cannot be combined with message_batch_size') if $name eq 'on_message';
        refuse('on_messages requires message_batch_size');
    }
    return;
}

# A consumer that is being replaced still needs its slots.
sub callback_table ($self, $given, $had_consumer = 0) {
    my %callbacks = ($self->{methods}->%*, %$given);
    $had_consumer ||= !!$self->{consumer};
    return table(
        { class => $self, given => $given, callbacks => \%callbacks, had_consumer => $had_consumer },
        %callbacks,
        $had_consumer ? Linux::Event::_Consumer::callbacks($self->{consumer}) : (),
        $callbacks{configure_socket}
        ? (configure_socket => \&Linux::Event::IO::Sock::Stream::_configure_attempt)
        : (),
    );
}

sub equip ($self, $object, $given, $had_consumer = 0) {
    note_override($object, $self->{overrides_write});
    set_callbacks($object, $self->callback_table($given, $had_consumer));
    return;
}

sub _examine ($name) {
    my %methods = map { $_ => scalar $name->can($_) } @CALLBACKS, 'configure_socket';
    my $self    = bless {
        name            => $name,
        kind            => kind_of($name),
        methods         => { %methods{ grep { $methods{$_} } keys %methods } },
        overrides_write => $name->can('write') != \&Linux::Event::_ByteStream::write ? 1 : 0,
        tuning          => class_options($name, stream_tuning => \%TUNING),
        map { $_ => Linux::Event::_Declarations::inherited($name, $_) } qw(framer consumer tls),
        },
        __PACKAGE__;

    refuse("$name has socket_options or configure_socket, but is not a Linux::Event stream-socket class")
        if $self->{kind} ne 'stream-socket' && ($methods{configure_socket} || $name->can('socket_options'));
    $self->{socket_options} = class_options($name, socket_options => \%SOCKET_OPTIONS);
    $self->{consumer} &&= Linux::Event::_Consumer::examine($self->{consumer});
    $self->_with_policy->_check_methods;
    Linux::Event::_Declarations::mark_used($name);
    return $self;
}

sub _with_policy ($self) {
    Linux::Event::_Consumer::check_class($self) if $self->{consumer};
    $self->{policy} = create(
        'Linux::Event::_Opaque',
        scalar => 'stream_setup.policy',
        { $self->%{qw(tuning framer socket_options)} }
    );
    return $self;
}

sub _check_methods ($self) {
    my ($name, $methods) = $self->@{qw(name methods)};
    refuse("$name declares a framer, and so cannot define on_data") if $self->{framer} && $methods->{on_data};
    refuse("$name defines $_ but does not declare a framer")
        for grep { $methods->{$_} && !$self->{framer} } qw(on_message on_messages);
    return;
}

1;

package Linux::Event::_Stream::Class;

# What a Stream, Pipe or TTY class says about its objects. A class is examined once, at its first use.

use v5.36;

use Linux::Event::_Stream::Consumer     ();
use Linux::Event::_Stream::Declarations ();
use Linux::Event::_Core::Native         qw(call create note_override set_callbacks table);
use Linux::Event::_Core::Options   qw(boolean class_options hash_of non_negative one_of positive seconds);
use Linux::Event::_Core::Refusal   qw(refuse);
use Linux::Event::_Options::Socket qw(stream_rules);

our $VERSION = '0.200';

our @CALLBACKS = qw(
    on_data on_message on_messages on_ready on_transport_ready on_drain on_eof on_error on_close
);
our @TIMEOUTS = qw(idle_timeout read_timeout write_timeout);
our %TUNING   = (
    (map { $_ => positive() } qw(read_size max_buffer)),
    (map { $_ => \&non_negative } qw(read_budget_bytes read_batch_bytes message_batch_size)),
    (map { $_ => \&non_negative } qw(high_watermark low_watermark max_pending_bytes hold_input_above)),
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

# The options by which a constructor or a recipe departs from its class.
sub rules () {
    return (
        framer => sub ($, $framer) {
            Linux::Event::_Core::Native::call_runtime('stream_setup.check_framer', $framer);
            $framer;
        },
        tuning => hash_of(\%TUNING),
        pull   => \&boolean,
    );
}

sub of ($, $name, $options = {}) {
    my $class = $examined{$name} //= _examine($name);
    $class = $class->{pull_variant} //= $class->_as_pull if $options->{pull};
    $class = $class->_with_overrides($options)
        if $options->{framer} || $options->{tuning} || $options->{socket_options};
    $class->{is_checked} //= $class->_check_methods;
    return $class;
}

sub kind_of ($name) {
    my ($base) =
        grep { UNIVERSAL::isa($name, $_) } sort keys %KIND_OF_BASE;    ## no critic (ProhibitUniversalIsa)
    return $base ? $KIND_OF_BASE{$base} : 'other';
}

# The target of a transition, under the tuning that this object's constructor or recipe was given.
sub successor ($self, $name, $given) {
    my $target        = $self->of($name, { pull => $self->{pull} });
    my %tuning        = ($self->{given_tuning} // return $target)->%*;
    my $takes_batches = $given->{on_messages} || $target->{methods}{on_messages};
    delete $tuning{read_batch_bytes}   if $target->{consumer} || $target->{framer};
    delete $tuning{message_batch_size} if $target->{consumer} || !($target->{framer} && $takes_batches);

    # One watermark alone could contradict the target's other.
    my @marks = grep { exists $tuning{$_} } my @both = qw(high_watermark low_watermark);
    @tuning{@both} = $self->{tuning}->@{@both} if @marks;
    my $successor = $target->_with_overrides({ tuning => \%tuning });
    $successor->{given_tuning} = $self->{given_tuning};
    return $successor;
}

sub _as_pull ($self) {
    refuse('pull cannot be combined with a native consumer') if $self->{consumer};
    return bless({ %$self, pull => 1 }, ref $self)->_with_policy;
}

sub _with_overrides ($self, $options) {
    my %copy = (%$self, is_checked => undef, given_tuning => $options->{tuning});
    $copy{framer} = $options->{framer} // $self->{framer};
    for my $topic (qw(tuning socket_options)) {
        my %merged = map { %$_ } $self->{$topic}, $options->{$topic} // ();
        $copy{$topic} = { %merged{ grep { defined $merged{$_} } keys %merged } };
    }
    return bless(\%copy, ref $self)->_with_policy;
}

# The callback that input goes to, or undef for a native consumer and for a pull object.
sub input_callback ($self, $batch_size = $self->{tuning}{message_batch_size}) {
    return
          $self->{consumer} || $self->{pull} ? undef
        : !$self->{framer}                   ? 'on_data'
        : $batch_size                        ? 'on_messages'
        :                                      'on_message';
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
        refuse("pull and task cannot be combined with $name")     if $self->{pull};
        refuse('on_data requires a raw ordered-byte class: with a framer, use on_message')
            if $self->{framer} && $name eq 'on_data';
        refuse("$name requires a framed ordered-byte class: add framer => 'Line'")
            if !$self->{framer} && $name ne 'on_data';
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
        on_error => \&_warn_of_error,
        %callbacks,
        $had_consumer ? Linux::Event::_Stream::Consumer::callbacks($self->{consumer}) : (),
        $callbacks{configure_socket}
        ? (configure_socket => \&Linux::Event::IO::Sock::Stream::_configure_attempt)
        : (),
    );
}

sub install_callbacks ($self, $object, $given, $had_consumer = 0) {
    note_override($object, $self->{overrides_write});
    set_callbacks($object, $self->callback_table($given, $had_consumer));
    return;
}

# A pull object may fail in a write, just before the read that will get the Error.
sub _warn_of_error ($stream, $error) {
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

sub _examine ($name) {
    my %methods = map { $_ => scalar $name->can($_) } @CALLBACKS, 'configure_socket';
    my $self    = bless {
        name            => $name,
        kind            => kind_of($name),
        methods         => { %methods{ grep { $methods{$_} } keys %methods } },
        overrides_write => $name->can('write') != \&Linux::Event::_Stream::Base::write ? 1 : 0,
        tuning          => class_options($name, stream_tuning => \%TUNING),
        map { $_ => Linux::Event::_Stream::Declarations::inherited($name, $_) } qw(framer consumer tls),
        },
        __PACKAGE__;

    refuse("$name has socket_options or configure_socket, but is not a Linux::Event stream-socket class")
        if $self->{kind} ne 'stream-socket' && ($methods{configure_socket} || $name->can('socket_options'));
    $self->{socket_options} = class_options($name, socket_options => \%SOCKET_OPTIONS);
    $self->{consumer} &&= Linux::Event::_Stream::Consumer::examine($self->{consumer});
    $self->_with_policy;
    Linux::Event::_Stream::Declarations::mark_used($name);
    return $self;
}

sub _with_policy ($self) {
    Linux::Event::_Stream::Consumer::check_class($self) if $self->{consumer};
    $self->{policy} = create(
        'Linux::Event::_Opaque',
        scalar => 'stream_setup.policy',
        { $self->%{qw(tuning framer pull socket_options)} }
    );
    return $self;
}

sub _check_methods ($self) {
    my ($name, $methods) = $self->@{qw(name methods)};
    refuse("$name declares a framer, and so cannot define on_data") if $self->{framer} && $methods->{on_data};
    refuse("$name defines $_ but does not declare a framer: add framer => 'Line'")
        for grep { $methods->{$_} && !$self->{framer} } qw(on_message on_messages);
    return 1;
}

1;

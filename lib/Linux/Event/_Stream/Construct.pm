package Linux::Event::_Stream::Construct;

# The steps that the constructors of Stream, Pipe and TTY share.

use v5.36;

use Linux::Event::_Core::Handles qw(descriptor_of empty_buffers pin);
use Linux::Event::_Core::Native  qw(call create);
use Linux::Event::_Core::Options
    qw(anything check check_class_method coderefs common_rules hash_reference pairs seconds);
use Linux::Event::_Core::Refusal qw(refuse);
use Linux::Event::_Stream::Class ();

our $VERSION = '0.200';

my @CALLBACKS = @Linux::Event::_Stream::Class::CALLBACKS;
my @TIMEOUTS  = @Linux::Event::_Stream::Class::TIMEOUTS;
my @HANDLES   = qw(fh read_fh write_fh);
my %DEADLINE  = (after => \&seconds, at => \&seconds, operation => \&anything);

sub rules () {
    return (
        common_rules(), Linux::Event::_Stream::Class::rules(), coderefs(@CALLBACKS),
        deadline => \&deadline,
        map { $_ => \&seconds } @TIMEOUTS
    );
}

sub handle_rules () {
    return map { $_ => \&anything } @HANDLES;
}

sub deadline ($name, $given) {
    my @unknown = sort grep { !$DEADLINE{$_} } keys hash_reference($name, $given)->%*;
    refuse('unknown deadline options: ' . join ', ', @unknown) if @unknown;
    refuse('exactly one of after or at is required') if exists $given->{after} == exists $given->{at};
    my $deadline = check(\%DEADLINE, $given);
    my $label    = $deadline->{operation};
    refuse('operation must be a non-empty string') if ref $label || !length $label;
    utf8::upgrade($deadline->{operation} = "$label");
    return $deadline;
}

sub given_callbacks ($options) {
    return { $options->%{ grep { $options->{$_} } @CALLBACKS } };
}

# The whole constructor of a Pipe or TTY. `$complaint_about` says what is wrong with a handle, if anything.
sub new_on_handles ($name, $rules, $complaint_about, @options) {
    check_class_method($name);
    my $options = check($rules, pairs(@options));
    my @given   = grep { defined $options->{$_} } @HANDLES;
    refuse('at least one of fh, read_fh, or write_fh is required') if !@given;
    refuse('fh cannot be combined with read_fh or write_fh')       if @given > 1 && $given[0] eq 'fh';
    for my $option (@given) {
        my $complaint = $complaint_about->($options->{$option}) or next;
        refuse("$option $complaint");
    }
    my $class = Linux::Event::_Stream::Class->of($name, $options);
    $options->{owns_handles} //= $class->{kind} eq 'tty' ? 0 : 1;
    return adopt($class, $options, map { $options->{fh} // $options->{$_} } qw(read_fh write_fh));
}

# `$prepare` runs on the new object before anything else can happen to it.
sub adopt ($class, $options, $reader, $writer, $prepare = undef) {
    my $given = given_callbacks($options);
    $class->check_callbacks($given, $options->{_accepted});
    refuse('a native consumer requires a readable side') if $class->{consumer} && !$reader;
    if (my $complaint = $reader && $class->input_complaint($given)) {
        close $_ for grep { $options->{owns_handles} && defined descriptor_of($_) } $reader, $writer // ();
        refuse($complaint);
    }

    my $read_ahead = empty_buffers($reader, $writer);
    my %request    = (
        $options->%{ @TIMEOUTS, 'owns_handles' },
        policy   => $class->{policy},
        peer     => $options->{packed_peer},
        read_fd  => $reader && descriptor_of($reader),
        write_fd => $writer && descriptor_of($writer),
    );
    my $self = create($class->{name}, stream => 'stream_setup.adopt', { %request, kind => $class->{kind} });
    pin($self, $reader, 0) if $reader && !($writer && _is_same_handle($reader, $writer));
    pin($self, $writer, 1) if $writer;
    call($self, 'stream.preload', $read_ahead) if length $read_ahead;
    $class->install_callbacks($self, $given);
    return finish($self, $class, $options, $prepare);
}

# A constructor that fails from here on leaves nothing behind, and runs no callback.
sub finish ($self, $class, $options, $prepare) {
    local $@ = undef;
    my $is_done = eval {
        Linux::Event::_Core::Native::data($self, $options->{data}) if defined $options->{data};
        call($self, 'stream.set_deadline', $options->{deadline})   if $options->{deadline};
        $prepare->($self)                                          if $prepare;
        call($self, 'consumer.add', $class->{consumer}{flags})     if $class->{consumer};
        $options->{loop}->add($self)                               if $options->{loop};
        1;
    };
    Linux::Event::_Core::Refusal::warn_of_discarded($self)
        if $is_done && !$options->{loop} && !defined wantarray;
    return $self if $is_done;
    my $failure = $@;
    call($self, 'resource.discard');
    die $failure;
}

sub _is_same_handle ($one, $other) {
    return *$one{IO} == *$other{IO};
}

1;

package Linux::Event::_Stream::Construct;

# The constructors of Stream, Pipe and TTY, step by step. XS makes most Streams without coming here.

use v5.36;

use Linux::Event::_Core::Callbacks   qw(try_callback);
use Linux::Event::_Core::Handles     qw(descriptor_of empty_buffers pin);
use Linux::Event::_Core::Native      qw(call call_runtime create data private_hash);
use Linux::Event::_Core::Options     qw(check_class_method pairs);
use Linux::Event::_Core::Refusal     qw(hook_error refuse warn_of_discarded);
use Linux::Event::_Stream::Class     ();
use Linux::Event::_Stream::Transport ();

our $VERSION = '0.300';

sub connect ($name, @options) {
    my ($class, $options) = _begin($name, @options);
    call_runtime('stream_setup.check_connect', $class, $options);
    my $transport = Linux::Event::_Stream::Transport::for_connect($class, $options);
    my $veto      = Linux::Event::_Stream::Transport::complaint($transport);
    my $self      = create($name, stream => 'stream_setup.connect', $class, $options, $veto);
    $class->install_callbacks($self, Linux::Event::_Stream::Class::kept_options($options));
    my $secure =
        sub () { $transport && !$veto && Linux::Event::_Stream::Transport::install($self, $transport, 0) };
    return _finish($self, $class, $options, $secure);
}

# For a socket. A Listener comes here too, through an overriding `new`, with its recipe as `_accepted`.
sub new ($name, @options) {
    my ($class, $options) = _begin($name, @options);
    my ($fh, $peer, $accepted) = $options->@{qw(fh peer _accepted)};
    my $recipe = ref $accepted && $accepted->{name} eq $name ? $accepted : undef;
    $options->{_accepted} = $recipe // !!$accepted;

    # A peer may reset its connection before the Listener gets this far.
    my @request = ($class, $options, $accepted && $peer isa Linux::Event::Address ? $peer->sockaddr : undef);
    my $complaint = call_runtime('stream_setup.check_adopt', @request);
    my $transport = Linux::Event::_Stream::Transport::for_adoption($class, $options);
    _close_and_refuse($complaint, $fh) if $complaint;

    my $self = _adopt(\@request, $fh, $fh, $recipe ? (tuning => $recipe->{tuning}) : ());
    private_hash($self)->{peer} = $peer if defined $peer;
    my $configure = sub () {
        call($self, 'stream_setup.configure', @request);
        _run_hook($self, $class->{hook}, $fh, $accepted ? 'accepted' : 'adopted') if $class->{hook};
        Linux::Event::_Stream::Transport::install($self, $transport, 0)           if $transport;
    };
    return _finish($self, $class, $options, $configure);
}

# For a Pipe or TTY. `$is_suitable` is asked of each open handle, and `$kind` names what it looks for.
sub new_on_handles ($name, $kind, $is_suitable, @options) {
    my ($class, $options) = _begin($name, @options);
    my $complaint = call_runtime('stream_setup.check_adopt', $class, $options);
    for my $option (grep { defined $options->{$_} } qw(fh read_fh write_fh)) {
        my $handle = $options->{$option};
        refuse("$option is not $kind") if !(defined descriptor_of($handle) && $is_suitable->($handle));
    }
    my @handles  = map { $options->{fh} // $options->{$_} } qw(read_fh write_fh);
    my $is_owner = $class->{kind} eq 'pipe' || $options->{owns_handles};
    _close_and_refuse($complaint, $is_owner ? @handles : ()) if $complaint;

    my $self = _adopt([$class, $options], @handles);
    private_hash($self)->{owns_handles} = 1 if $options->{owns_handles};
    return _finish($self, $class, $options, sub () { });
}

sub _begin ($name, @options) {
    check_class_method($name);
    return (Linux::Event::_Stream::Class->of($name), pairs(@options));
}

sub _close_and_refuse ($complaint, @handles) {
    close $_ for grep { defined descriptor_of($_) } @handles;
    refuse($complaint);
}

sub _adopt ($request, $reader, $writer, %inherited) {
    my ($class, $options) = @$request;
    my $read_ahead = empty_buffers($reader, $writer);
    my $self       = create($class->{name}, stream => 'stream_setup.adopt', @$request);
    pin($self, $reader, 0) if $reader && !($writer && *$reader{IO} == *$writer{IO});
    pin($self, $writer, 1) if $writer;
    call($self, 'stream.preload', $read_ahead) if length $read_ahead;
    $class->install_callbacks($self, Linux::Event::_Stream::Class::kept_options({ %inherited, %$options }));
    return $self;
}

sub _run_hook ($self, $hook, $fh, $role) {
    my $peer      = private_hash($self)->{peer} //= call($self, 'stream.peer');
    my $complaint = try_callback($hook, $self, $fh, $role, $peer) // return;
    die hook_error($complaint);
}

# A constructor that fails from here on leaves nothing behind, and runs no callback.
sub _finish ($self, $class, $options, $prepare) {
    local $@ = undef;
    my $is_done = eval {
        data($self, $options->{data}) if defined $options->{data};
        $prepare->();
        call($self, 'consumer.add', $class->{consumer}{flags}) if $class->{consumer};
        $options->{loop}->add($self)                           if $options->{loop};
        1;
    };
    warn_of_discarded($self) if $is_done && !$options->{loop} && !defined wantarray;
    return $self             if $is_done;
    my $failure = $@;
    call($self, 'resource.discard');
    die $failure;
}

1;

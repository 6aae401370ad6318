package Linux::Event::IO::Sock::Listener;

use v5.36;

use parent 'Linux::Event::_Core::Resource';

use Socket qw(AF_UNIX);

use Linux::Event::IO::Sock::Stream ();
use Linux::Event::Loop             ();
use Linux::Event::_Core::Callbacks qw(find_callbacks install_callbacks try_callback);
use Linux::Event::_Core::Handles   qw(handle_for pin);
use Linux::Event::_Core::Native
    qw(call call_runtime create forward hide_imports private_hash set_callbacks callback_meta table);
use Linux::Event::_Core::Options  qw(apply_common_options check_class_method pairs);
use Linux::Event::_Core::Refusal  qw(refuse);
use Linux::Event::_Stream::Recipe ();

our $VERSION = '0.300';

my @CALLBACKS         = call_runtime('listener.callback_names')->@*;
my $WARNING_INTERVAL  = 10;
my %RUNS_PROGRAM_CODE = map { $_ => 1 } qw(on_accept accepted_socket configure_socket);

forward(listener => result => qw(accepted fd is_paused is_running is_terminal loop path state));
forward(listener => object => qw(close pause resume));
hide_imports();

sub new ($class, @options) {
    check_class_method($class);
    my $options = pairs(@options);
    my $stream  = exists $options->{stream} ? delete $options->{stream} : {};
    call_runtime('listener.check', $options);
    my $recipe    = Linux::Event::_Stream::Recipe->new($stream);
    my $callbacks = find_callbacks($class, $options, @CALLBACKS);

    my $self = create($class, hash => 'listener.new', $options);
    pin($self, $options->{fh}, 0) if $options->{fh};

    _install($self, { recipe => $recipe, callbacks => $callbacks });

    return apply_common_options($self, $options);
}

sub on_error ($self, $error) {
    die "listener failed: $error\n" if $error->fatal || $RUNS_PROGRAM_CODE{ $error->operation // '' };
    my $now         = Linux::Event::Kernel::Timer->now;
    my $quiet_until = private_hash($self)->{quiet_until} //= {};
    return if $now < ($quiet_until->{ $error->type } // 0);
    $quiet_until->{ $error->type } = $now + $WARNING_INTERVAL;
    return warn 'listener ' . ($error->type eq 'resource' ? 'paused' : 'lost a connection') . ": $error\n";
}

sub host          ($self) { _address($self)->host }
sub port          ($self) { _address($self)->port }
sub family        ($self) { _address($self)->family }
sub family_number ($self) { _address($self)->family_number }
sub is_unix       ($self) { _address($self)->family_number == AF_UNIX ? 1 : 0 }
sub is_tcp        ($self) { defined _address($self)->port             ? 1 : 0 }
sub fh            ($self) { handle_for($self, listener => call($self, 'listener.fd')) }
sub last_error    ($self) { Linux::Event::_Core::Native::last_error($self) }
sub connections   ($self) { call($self, 'listener.connections')->@* }

sub detach ($self) {
    my $fh = fh($self) // return undef;
    call($self, 'listener.detach');
    return $fh;
}

sub drain ($self, @options) {
    my $options = pairs(@options);
    my $on_done = $options->{on_done} // sub (@) { };
    my $start   = sub () { call($self, 'listener.drain', $options) };
    my $recipe  = (callback_meta($self) // {})->{recipe};
    if (my $tasks = $recipe && call($self, 'listener.loop') && $recipe->{tasks}) {
        $on_done = $tasks->drain(call($self, 'listener.loop'), $options->{timeout}, $start, $on_done);
    }
    else {
        $start->();
    }
    install_callbacks($self, { on_done => $on_done });
    return $self;
}

sub reload_tls ($self) {
    refuse('Listener is closed') if call($self, 'listener.is_terminal');
    call(callback_meta($self)->{recipe}{tls} // refuse('the recipe has no tls key'), 'tls.reload');
    return $self;
}

sub _attach_to_loop ($self, $loop) {
    $self->SUPER::_attach_to_loop($loop);
    my $meta = callback_meta($self);
    _install($self, $meta, $meta->{recipe}->is_direct($loop));
    return $self;
}

sub _address ($self) {
    return private_hash($self)->{address} //= call($self, 'listener.local');
}

sub _install ($self, $meta, $is_direct = 0) {
    my $callbacks = $meta->{callbacks};
    my %glue      = (
        accept    => $is_direct ? $meta->{recipe} : \&_accept,
        on_accept => $callbacks->{on_accept} && \&_announce
    );
    return set_callbacks($self, table($meta, %$callbacks, %glue));
}

sub _accept ($self) {
    my $meta    = callback_meta($self);
    my $failure = do {
        local $@ = undef;
        return if eval { $meta->{recipe}->accept_connection($self); 1 };
        $@;
    };
    return _report($self, $meta, $failure) if $failure isa Linux::Event::Error;
    return _report($self, $meta, _error($self, setup => accepted_socket => "$failure" =~ s/\s+\z//r));
}

sub _announce ($self, $stream) {
    my $meta      = callback_meta($self);
    my $complaint = try_callback($meta->{callbacks}{on_accept}, my @copies = ($self, $stream)) // return;
    local $@ = undef;
    my @thrown_by_on_close = eval { call($stream, 'stream.close'); 1 } ? () : $@;
    _report($self, $meta, _error($self, callback => on_accept => $complaint));
    die $_ for @thrown_by_on_close;
    return;
}

sub _error ($self, $type, $operation, $message) {
    my %place = (host => host($self), port => port($self), path => call($self, 'listener.path'));
    return Linux::Event::Error->new(type => $type, operation => $operation, message => $message, %place);
}

sub _report ($self, $meta, $error) {
    Linux::Event::_Core::Native::last_error($self, $error);
    return $meta->{callbacks}{on_error}->($self, $error);
}

1;

package Linux::Event::IO::Sock::Listener;

use v5.36;

use parent 'Linux::Event::_Core::Resource';

use Socket qw(AF_UNIX);

use Linux::Event::_Core::Handles qw(descriptor_of handle_for pin);
use Linux::Event::_Core::Native
    qw(call create forward hide_imports private_hash set_callbacks callback_meta table);
use Linux::Event::_Core::Options
    qw(anything boolean check check_class_method coderefs common_rules integer optional pairs seconds text);
use Linux::Event::_Stream::Recipe  ();
use Linux::Event::_Core::Refusal   qw(refuse);
use Linux::Event::_Options::Socket qw(check_host_and_port choose_source device_rules path_rules);

our $VERSION = '0.200';

my @CALLBACKS         = qw(on_accept on_error);
my $WARNING_INTERVAL  = 10;
my %RUNS_PROGRAM_CODE = map { $_ => 1 } qw(on_accept accepted_socket configure_socket);

my %SOURCES = (tcp => [qw(host port)], unix => ['unix'], adopted => ['fh']);
my %SUITED  = (
    tcp     => [qw(host port backlog reuseaddr reuseport v6only bind_device)],
    unix    => [qw(unix backlog unlink unlink_on_close permissions)],
    adopted => [qw(fh owns_socket bind_device)],
);
my %GENERAL = (
    coderefs(@CALLBACKS),
    loop                => { common_rules() }->{loop},
    stream              => \&anything,
    max_accept_per_tick => integer(),
    edge_triggered      => \&boolean,
    retry_after         => optional(\&seconds),
);
my %RULES = (
    %GENERAL, device_rules(), path_rules(),
    host    => optional(\&text),
    port    => optional(integer(0, 65535)),
    backlog => integer(1),
    v6only  => optional(\&boolean),
    fh      => sub ($name, $fh) { defined descriptor_of($fh) ? $fh : refuse("$name must be a filehandle") },
    map { $_ => \&boolean } qw(reuseaddr reuseport owns_socket),
);

forward(listener => result => qw(accepted fd is_paused is_running is_terminal loop path state));
forward(listener => object => qw(close pause resume));
hide_imports();

sub new ($class, @options) {
    check_class_method($class);
    my $options   = check(\%RULES, pairs(@options));
    my $request   = _request($options);
    my $recipe    = Linux::Event::_Stream::Recipe->new(exists $options->{stream} ? $options->{stream} : {});
    my $callbacks = Linux::Event::_Core::Resource::_find_callbacks($class, $options, @CALLBACKS);

    my $self = create($class, hash => 'listener.new', $request);
    pin($self, $options->{fh}, 0) if $options->{fh};

    _install($self, { recipe => $recipe, callbacks => $callbacks });

    return Linux::Event::_Core::Resource::_start($self, $options);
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
    my $options = check({ timeout => optional(\&seconds), coderefs('on_done') }, pairs(@options));
    call($self, 'listener.drain', $options->{timeout});
    Linux::Event::_Core::Resource::_install($self, { on_done => $options->{on_done} // sub (@) { } });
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
    _install($self, $meta, $meta->{recipe}->template($loop));
    return $self;
}

sub _request ($options) {
    my $source = choose_source($options, %SOURCES)
        // refuse('exactly one socket source is required: host and port, unix, or fh');
    my %rest    = %$options;
    my %request = (backlog => 4096, max_accept_per_tick => 256, $source eq 'tcp' ? (reuseaddr => 1) : ());
    $request{$_} = delete $rest{$_} for grep { exists $rest{$_} } keys %GENERAL, $SUITED{$source}->@*;
    refuse('options not valid for this socket source: ' . join ', ', sort keys %rest) if %rest;
    check_host_and_port(\%request)                                                    if $source eq 'tcp';
    refuse('edge_triggered requires max_accept_per_tick => 0')
        if $request{edge_triggered} && $request{max_accept_per_tick};
    $request{fd} = descriptor_of($request{fh});
    delete @request{ qw(fh loop stream), @CALLBACKS };
    return \%request;
}

sub _address ($self) {
    return private_hash($self)->{address} //= call($self, 'listener.local');
}

sub _install ($self, $meta, $template = undef) {
    my $callbacks = $meta->{callbacks};
    my %glue      = (accept => $template // \&_accept, on_accept => $callbacks->{on_accept} && \&_announce);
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
    my $meta = callback_meta($self);
    my $complaint =
        Linux::Event::_Core::Resource::_try($meta->{callbacks}{on_accept}, my @copies = ($self, $stream))
        // return;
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

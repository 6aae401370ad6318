package Linux::Event::Loop;

use v5.36;

use Scalar::Util qw(blessed);

use Linux::Event::_Loop::Deferred      ();
use Linux::Event::_Loop::Introspection ();
use Linux::Event::_Loop::Io            ();
use Linux::Event::_Loop::Operations    ();
use Linux::Event::_Core::Native  qw(call callbacks create forward hide_imports note_override set_callbacks);
use Linux::Event::_Core::Options qw(coderef);
use Linux::Event::_Core::Refusal qw(refuse);
use Linux::Event::_Loop::Watch   ();
use Linux::Event::_Loop::Stall   ();

our $VERSION = '0.300';

my $default;

# The drivers, `after_fork`, `defer`, `io`, `watch` and `watch_fd` are XS.
forward(loop => result  => qw(alive census count objects poll_fd running stats));
forward(loop => nothing => qw(reset_stats stop));
hide_imports();

sub new ($class, @arguments) {
    Linux::Event::_Core::Options::check_class_method($class);
    refuse('a Loop takes no arguments') if @arguments;
    my $self = create($class, loop => 'loop.new');
    note_override($self, $class->can('add') != \&add);
    Linux::Event::_Loop::Stall::obey_environment($self);
    return $self;
}

sub default ($) {
    $default = __PACKAGE__->new if !$default || !call($default, 'loop.is_ours');
    return $default;
}

sub add ($self, $resource = undef) {
    call($self, 'loop.check');
    my $attach = blessed $resource && $resource->can('_attach_to_loop');
    refuse('the object must support loop attachment') if !$attach;
    $resource->$attach($self);
    return $resource;
}

sub unwatch_fd ($self, $fd = undef) {
    call($self, 'loop.unwatch_fd', $fd);
    return;
}

sub sleep ($self, $seconds = undef, @tail) { Linux::Event::_Loop::Operations::sleep($self, $seconds, @tail) }

sub readable ($self, $handle = undef, @tail) {
    return Linux::Event::_Loop::Operations::readiness($self, readable => $handle, @tail);
}

sub writable ($self, $handle = undef, @tail) {
    return Linux::Event::_Loop::Operations::readiness($self, writable => $handle, @tail);
}

sub next_signal ($self, $signals = undef, @tail) {
    _load_signal();
    return Linux::Event::_Loop::Operations::next_signal($self, 'Linux::Event::Kernel::Signal', $signals,
        @tail);
}

sub resolve ($self, $host = undef, @tail) {
    _load_lookups();
    return Linux::Event::_Loop::Lookups::resolve($self, $host, @tail);
}

sub reverse_lookup ($self, $address = undef, @tail) {
    _load_lookups();
    return Linux::Event::_Loop::Lookups::reverse_lookup($self, $address, @tail);
}

sub _load_lookups () {
    local ($@, $!) = ('', 0);
    require Linux::Event::_Loop::Lookups;
}

sub exception_handler ($self) {
    call($self, 'loop.is_ours');
    return callbacks($self);
}

sub set_exception_handler ($self, $handler) {
    call($self, 'loop.is_ours');
    set_callbacks($self, defined $handler ? coderef(handler => $handler) : undef);
    return;
}

sub set_stall_handler ($self, $seconds, $handler = undef) {
    call($self, 'loop.is_ours');
    Linux::Event::_Loop::Stall::set_handler($self, $seconds, $handler);
    return;
}

sub has       ($self, $object = undef) { Linux::Event::_Loop::Introspection::has($self, $object) }
sub inspect   ($self, $object = undef) { Linux::Event::_Loop::Introspection::inspect($self, $object) }
sub why_alive ($self)                  { Linux::Event::_Loop::Introspection::why_alive($self) }
sub resources ($self)                  { Linux::Event::_Loop::Introspection::resources($self) }
sub pressure  ($self)                  { Linux::Event::_Loop::Introspection::pressure($self) }

sub profile ($self, $is_on) {
    call($self, 'loop.profile', $is_on ? 1 : 0);
    return $self;
}

sub event_capacity ($self) { call($self, 'loop.stats')->{event_capacity} }

sub set_event_capacity ($self, $capacity) {
    call($self, 'loop.set_event_capacity', $capacity);
    return;
}

sub fork ($self, @options) {
    _load_fork();
    return Linux::Event::_Loop::Fork::now($self, @options);
}

sub defer_fork ($self, @options) {
    _load_fork();
    return Linux::Event::_Loop::Fork::later($self, @options);
}

# On demand, since it brings POSIX and Socket along.
sub _load_fork () {
    local $@ = undef;
    require Linux::Event::_Loop::Fork;
}

# On demand, since Signal loads this class.
sub _load_signal () {
    local ($@, $!) = ('', 0);
    require Linux::Event::Kernel::Signal;
}

sub CLONE_SKIP (@) { 1 }
sub CLONE (@)      { undef $default }

1;

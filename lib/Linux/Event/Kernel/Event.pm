package Linux::Event::Kernel::Event;

use v5.36;

use parent 'Linux::Event::_Core::Resource';

use Linux::Event::Loop           ();
use Linux::Event::_Core::Native  qw(call create forward hide_imports set_callbacks);
use Linux::Event::_Core::Options qw(apply_common_options check_class_method pairs);

our $VERSION = '0.300';

forward(event => result => qw(is_active is_terminal loop state));
forward(event => object => 'cancel');
hide_imports();

sub new ($class, @options) {
    check_class_method($class);
    my $options  = pairs(@options);
    my $callback = $options->{on_event} // $class->can('on_event');
    my $self     = create($class, hash => 'event.new', $options, !!$callback);
    set_callbacks($self, $callback);
    return apply_common_options($self, $options);
}

sub signal ($self, $increment = 1) {
    call($self, 'event.signal', $increment);
    return $self;
}

sub data ($self, @value) {
    call($self, 'event.check_data');
    return Linux::Event::_Core::Native::data($self, @value);
}

sub _attach_to_loop ($self, $loop) {
    call($self, 'event.state');
    return $self->SUPER::_attach_to_loop($loop);
}

# A thread gets a copy that can only signal.
sub CLONE_SKIP (@) { 0 }

1;

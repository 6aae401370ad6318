package Linux::Event::Kernel::Signal;

use v5.36;

use parent 'Linux::Event::_Core::Resource';

use Linux::Event::Loop               ();
use Linux::Event::_Core::Native      qw(call create forward hide_imports set_callbacks);
use Linux::Event::_Core::Options     qw(apply_common_options check_class_method pairs);
use Linux::Event::_Core::Refusal     qw(refuse);
use Linux::Event::_Core::SignalNames ();

our $VERSION = '0.300';

forward(signal   => result => qw(is_active is_terminal signals state));
forward(signal   => object => 'cancel');
forward(resource => result => 'loop');
hide_imports();

sub new ($class, @options) {
    check_class_method($class);
    my $options  = pairs(@options);
    my $callback = $options->{on_signal} // $class->can('on_signal');
    $options->{signals} = _numbers($options->{signals}) if exists $options->{signals};
    my $self = create($class, hash => 'signal.new', $options, !!$callback);
    set_callbacks($self, $callback);
    return apply_common_options($self, $options);
}

sub data ($self, @value) {
    refuse('Signal is terminal') if call($self, 'signal.is_terminal') && @value;
    return Linux::Event::_Core::Native::data($self, @value);
}

sub _numbers ($signals) {
    return [map { Linux::Event::_Core::SignalNames::number($_) }
            ref $signals eq 'ARRAY' ? @$signals : $signals];
}

1;

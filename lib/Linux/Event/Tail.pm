package Linux::Event::Tail;

use v5.36;

use parent 'Linux::Event::_Core::Resource';

use Linux::Event::Loop             ();
use Linux::Event::_Core::Callbacks qw(find_callbacks install_callbacks warn_of_error);
use Linux::Event::_Core::Native    qw(call_runtime create forward hide_imports);
use Linux::Event::_Core::Options   qw(apply_common_options check_class_method pairs);
use Linux::Event::_Core::Refusal   qw(refuse);

our $VERSION = '0.300';

my @CALLBACKS = call_runtime('tail.callback_names')->@*;

forward(tail     => result => qw(is_read_paused is_terminal path position state));
forward(tail     => object => qw(close pause_read resume_read));
forward(resource => result => 'loop');
hide_imports();

sub new ($class, @options) {
    check_class_method($class);
    my $options   = pairs(@options);
    my $self      = create($class, hash => 'tail.new', $options);
    my $callbacks = find_callbacks($class, $options, @CALLBACKS);
    refuse('the class must define on_line, or be given one') if !$callbacks->{on_line};
    install_callbacks($self, { on_error => \&warn_of_error, %$callbacks });
    return apply_common_options($self, $options);
}

1;

package Linux::Event::Test::Clock;

use v5.36;

use Scalar::Util qw(refaddr);

use Linux::Event::_Core::Native  qw(call_runtime hide_imports);
use Linux::Event::_Core::Options qw(check_class_method pairs);
use Linux::Event::Loop           ();

our $VERSION = '0.300';

# The address of the Clock that has frozen time, so that a copy of it thaws nothing.
my $active = 0;

hide_imports();

sub new ($class, @options) {
    check_class_method($class);
    call_runtime('runtime.freeze_clock', pairs(@options));
    my $self = bless {}, $class;
    $active = refaddr $self;
    return $self;
}

sub advance ($self, $seconds = undef) {
    call_runtime('runtime.advance_clock', $seconds);
    return $self;
}

sub DESTROY ($self) {
    return if $active != refaddr $self;
    local $! = 0;
    $active = 0;
    call_runtime('runtime.thaw_clock');
    return;
}

sub CLONE_SKIP (@) { 1 }

1;

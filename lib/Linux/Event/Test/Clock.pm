package Linux::Event::Test::Clock;

use v5.36;

use Scalar::Util qw(looks_like_number refaddr);

use Linux::Event::_Core::Native  qw(call_runtime hide_imports);
use Linux::Event::_Core::Options qw(anything check check_class_method pairs);
use Linux::Event::_Core::Refusal qw(refuse);
use Linux::Event::Loop     ();

our $VERSION = '0.200';

my $LONGEST_ADVANCE = 2**63 / 1e9;

# The address of the Clock that has frozen time, so that a copy of it thaws nothing.
my $active = 0;

hide_imports();

sub new ($class, @options) {
    check_class_method($class);
    my $options = check({ auto => \&anything }, pairs(@options));
    call_runtime('runtime.freeze_clock', $options->{auto} ? 1 : 0);
    my $self = bless {}, $class;
    $active = refaddr $self;
    return $self;
}

sub advance ($self, $seconds = undef) {
    refuse('seconds must be a finite non-negative number')
        if ref $seconds || !looks_like_number($seconds) || !($seconds >= 0 && $seconds - $seconds == 0);
    refuse('seconds is too large') if $seconds > $LONGEST_ADVANCE;
    call_runtime('runtime.advance_clock', 0 + $seconds);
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

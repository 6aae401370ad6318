package Linux::Event::Pool;

use v5.36;

use parent 'Linux::Event::_Core::Resource';

use Linux::Event::Loop ();
use Linux::Event::_Core::Native
    qw(call_runtime callback_meta create forward hide_imports set_callbacks table);
use Linux::Event::_Core::Options    qw(apply_common_options check_class_method pairs);
use Linux::Event::_Core::Refusal    qw(refuse);
use Linux::Event::_Operation::Start qw(operation);
use Linux::Event::_Pool::Message    qw(encode);
use Linux::Event::_Pool::Scheduler  ();

our $VERSION = '0.300';

forward(pool     => result => qw(is_terminal state));
forward(resource => result => 'loop');
hide_imports();

sub new ($class, @options) {
    check_class_method($class);
    my $options  = pairs(@options);
    my %settings = (call_runtime('check.pool', $options)->%*, $options->%{qw(work on_start)});
    $settings{keep_handles} = [($options->{keep_handles} // [])->@*];

    my $self = create($class, hash => 'pool.new');
    set_callbacks($self, table({ scheduler => Linux::Event::_Pool::Scheduler->new($self, \%settings) }));
    return apply_common_options($self, $options);
}

sub call ($self, $arguments = undef, @tail) {
    Linux::Event::_Core::Native::call($self, 'pool.check_active');
    refuse('the arguments must be an array reference') if ref $arguments ne 'ARRAY';
    my ($request, $reason) = encode($arguments);
    refuse("the arguments cannot be sent to a worker: $reason") if !defined $request;
    return operation(
        loop($self),
        call => \@tail,
        sub ($operation, $) { _scheduler($self)->submit($operation, $request) }
    );
}

sub close ($self, @tail) {
    push @tail, sub (@) { }
        if !defined wantarray && @tail % 2 == 0;
    return operation(
        Linux::Event::_Core::Native::call($self, 'resource.last_loop'),
        close => \@tail,
        sub ($operation, $) {
            Linux::Event::_Core::Native::call($self, 'pool.begin_closing');
            return is_terminal($self) ? $operation->done : _scheduler($self)->close($operation);
        }
    );
}

sub workers       ($self) { (_scheduler($self) // return 0)->workers }
sub running_calls ($self) { (_scheduler($self) // return 0)->running_calls }
sub queued_calls  ($self) { (_scheduler($self) // return 0)->queued_calls }

sub _attach_to_loop ($self, $loop) {
    $self->SUPER::_attach_to_loop($loop);
    _scheduler($self)->start;
    return $self;
}

sub _scheduler ($self) {
    return (callback_meta($self) // return undef)->{scheduler};
}

1;

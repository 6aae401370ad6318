package Linux::Event::Kernel::Process;

use v5.36;

use parent 'Linux::Event::_Core::Resource';

use Linux::Event::Loop             ();
use Linux::Event::_Core::Callbacks qw(find_callbacks install_callbacks warn_of_error);
use Linux::Event::_Core::Handles   qw(descriptor_of);
use Linux::Event::_Core::Native    qw(call call_runtime create forward hide_imports private_hash private_get);
use Linux::Event::_Core::Options   qw(apply_common_options check_class_method class_values pairs);
use Linux::Event::_Core::Refusal   qw(refuse);
use Linux::Event::_Core::SignalNames  ();
use Linux::Event::_Operation::Process ();

our $VERSION = '0.300';

my @STDIO = qw(stdin stdout stderr);

my @CALLBACKS = call_runtime('process.callback_names')->@*;

forward(process => result => qw(core_dumped exit_code exited is_running is_terminal pending_stdin_bytes pid));
forward(process => result => qw(raw_status state term_signal timed_out));
forward(process => object => qw(close_stdin pause_output resume_output));
forward(resource => result => 'loop');
hide_imports();

sub spawn ($class, @options) {
    my ($options, $callbacks) = _gather($class, @options);
    my $self = create(
        $class,
        hash => 'process.spawn',
        $options, $callbacks, class_values($class, 'process_options')
    );
    _check_taint($options) if ${^TAINT};
    my %handles = ($options->{handles} // {})->%*;
    $handles{$_} = $options->{ $STDIO[$_] }
        for grep { defined descriptor_of($options->{ $STDIO[$_] }) } keys @STDIO;
    private_hash($self)->{handles} = \%handles;
    return _start($self, $options, $callbacks);
}

sub new ($class, @options) {
    my ($options, $callbacks) = _gather($class, @options);
    my $self = create($class, hash => 'process.new', $options, $callbacks);
    return _start($self, $options, $callbacks);
}

sub run  ($class, @options) { Linux::Event::_Operation::Process::run($class, @options) }
sub wait ($self, @tail)     { Linux::Event::_Operation::Process::wait($self, @tail) }

sub reaped ($, $pid, $status) {
    return call_runtime('runtime.reaped', $pid, $status);
}

sub last_error ($self) { Linux::Event::_Core::Native::last_error($self) }

sub signal ($self, $signal = undef) {
    call($self, 'process.signal', Linux::Event::_Core::SignalNames::number($signal));
    return $self;
}

sub signal_group ($self, $signal = undef) {
    call($self, 'process.signal_group', Linux::Event::_Core::SignalNames::number($signal));
    return $self;
}

sub resize ($self, $rows = undef, $columns = undef) {
    call($self, 'process.resize', { rows => $rows, columns => $columns });
    return $self;
}

sub write_stdin ($self, $bytes = undef) {
    return call($self, 'process.write_stdin', $bytes);
}

# The child starts now, so each handle's descriptor is looked up now, and the handle is then let go.
sub _attach_to_loop ($self, $loop) {
    my $handles = private_get($self, 'handles');
    Linux::Event::_Core::Native::check_taint() if $handles;    # PATH may have changed since `spawn`
    for my $number (sort keys(($handles // {})->%*)) {
        my $name = $STDIO[$number]                    // "descriptor $number";
        my $fd   = descriptor_of($handles->{$number}) // refuse("the handle for $name has been closed");
        Linux::Event::_Core::Native::flush_output($handles->{$number})
            or refuse("cannot flush the handle for $name: $!");
        call($self, 'process.redirect', $number, $fd);
    }
    $self->SUPER::_attach_to_loop($loop);
    %$handles = () if $handles;
    return $self;
}

sub _gather ($class, @options) {
    check_class_method($class);
    my $options = pairs(@options);
    return ($options, find_callbacks($class, $options, @CALLBACKS));
}

sub _check_taint ($options) {
    my @strings = map { "$_" } $options->{command}->@*, $options->{cwd} // (),
        values(($options->{env} // {})->%*);
    return Linux::Event::_Core::Native::check_taint(@strings);
}

sub _start ($self, $options, $callbacks) {
    install_callbacks($self, { on_error => \&warn_of_error, %$callbacks });
    return apply_common_options($self, $options);
}

1;

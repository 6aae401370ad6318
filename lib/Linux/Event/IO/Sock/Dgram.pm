package Linux::Event::IO::Sock::Dgram;

use v5.36;

use parent 'Linux::Event::_Core::Resource';

use Linux::Event::Loop             ();
use Linux::Event::_Core::Callbacks qw(find_callbacks install_callbacks try_callback warn_of_error);
use Linux::Event::_Core::Handles   qw(handle_for pin);
use Linux::Event::_Core::Native  qw(call call_runtime create forward hide_imports private_hash callback_meta);
use Linux::Event::_Core::Options qw(apply_common_options check_class_method class_values pairs);
use Linux::Event::_Core::Refusal qw(hook_error);
use Linux::Event::_Operation::Start qw(operation);

our $VERSION = '0.300';

my @CALLBACKS = call_runtime('dgram.callback_names')->@*;

# `send` is XS.
forward(dgram    => result => qw(fd is_active is_connected is_read_paused is_terminal state));
forward(dgram    => result => qw(pending_bytes pending_datagrams));
forward(dgram    => object => qw(close pause_read resume_read));
forward(resource => result => 'loop');
hide_imports();

sub new ($class, @options) {
    my ($self, $options, $hook) = _create($class, new => @options);
    pin($self, $options->{fh}, 1) if $options->{fh};
    if ($hook) {
        my @where     = $options->{fh} ? (adopted => peer($self) // &local($self)) : (bind => &local($self));
        my $complaint = try_callback($hook, $self, fh($self), @where);
        if (defined $complaint) {
            call($self, 'dgram.abort');
            die hook_error(
                $complaint,
                fatal => 1,
                map { $_ => $where[1]->$_ } qw(host port path)
            );
        }
    }
    return _start($self, $options);
}

sub connect ($class, @options) {
    my ($self, $options) = _create($class, connect => @options);
    return _start($self, $options);
}

sub local      ($self) { private_hash($self)->{local} //= call($self, 'dgram.local') }
sub peer       ($self) { private_hash($self)->{peer}  //= call($self, 'dgram.peer') }
sub fh         ($self) { handle_for($self, dgram => call($self, 'dgram.fd')) }
sub last_error ($self) { Linux::Event::_Core::Native::last_error($self) }

sub send_buffer    ($self, @value) { call($self, 'dgram.option', send_buffer    => @value) }
sub receive_buffer ($self, @value) { call($self, 'dgram.option', receive_buffer => @value) }
sub broadcast      ($self, @value) { call($self, 'dgram.option', broadcast      => @value) }

sub join_group ($self, $group = undef, @options) {
    call($self, 'dgram.join_group', $group, pairs(@options));
    return $self;
}

sub leave_group ($self, $group = undef, @options) {
    call($self, 'dgram.leave_group', $group, pairs(@options));
    return $self;
}

# The core passes a packet as two values, and anything else as an Error and a result.
sub recv ($self, @tail) {
    my $start = sub ($operation, $) {
        $operation->convert(sub (@passed) {
            @passed == 2 ? (undef, @passed) : @passed;
        });
        my $error = call($self, 'dgram.state') eq 'failed' && last_error($self);
        return $error ? $operation->fail($error) : call($self, 'dgram.recv', $operation);
    };
    return operation(call($self, 'resource.last_loop'), recv => \@tail, $start);
}

sub detach ($self) {
    my ($fh, $unsent) = (fh($self), pending_datagrams($self));
    call($self, 'dgram.detach');
    warn Linux::Event::_Core::Refusal::message("queued packets were not sent: $unsent", undef, 0) if $unsent;
    return $fh;
}

sub _create ($class, $constructor, @options) {
    check_class_method($class);
    my $options   = pairs(@options);
    my $callbacks = find_callbacks($class, $options, @CALLBACKS, 'configure_socket');
    my $hook      = $callbacks->{configure_socket};
    my @arguments = ($options, class_values($class, 'datagram_options'), $callbacks->{on_datagram}, $hook);
    my $self =
        $constructor eq 'new'
        ? create($class, dgram => 'dgram.new',     @arguments)
        : create($class, dgram => 'dgram.connect', @arguments);
    $callbacks->{on_error} //= \&_warn_of_error;
    install_callbacks($self, $callbacks, configure_socket => $hook && \&_configure_attempt);
    Linux::Event::_Core::Native::data($self, $options->{data});
    return ($self, $options, $hook);
}

sub _warn_of_error ($self, $error) {
    return !$error->{is_received} && warn_of_error($self, $error);
}

# The hook has seen `data`, and may have replaced it.
sub _start ($self, $options) {
    return apply_common_options($self, { loop => $options->{loop} });
}

sub _configure_attempt ($self, $address) {
    my $hook = callback_meta($self)->{callbacks}{configure_socket};
    my $complaint =
        try_callback(sub () { $hook->($self, fh($self), 'connect', $address) });
    call($self, 'dgram.hook_died', $complaint) if defined $complaint;
    return;
}

1;

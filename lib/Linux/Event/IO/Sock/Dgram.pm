package Linux::Event::IO::Sock::Dgram;

use v5.36;

use parent 'Linux::Event::_Core::Resource';

use Linux::Event::_Options::Dgram ();
use Linux::Event::_Core::Handles  qw(handle_for pin);
use Linux::Event::_Core::Native   qw(call create forward hide_imports private_hash callback_meta);
use Linux::Event::_Core::Options  qw(check check_class_method coderefs common_rules pairs);
use Linux::Event::_Core::Refusal  qw(refuse);

our $VERSION = '0.200';

my @CALLBACKS = qw(on_datagram on_ready on_drain on_error on_close);
my %RULES     = (common_rules(), coderefs(@CALLBACKS), Linux::Event::_Options::Dgram::rules());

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
        my $complaint = Linux::Event::_Core::Resource::_try($hook, $self, fh($self), @where);
        if (defined $complaint) {
            call($self, 'dgram.abort');
            die Linux::Event::_Options::Socket::hook_error(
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

sub send_buffer    ($self, @value) { _option($self, send_buffer    => @value) }
sub receive_buffer ($self, @value) { _option($self, receive_buffer => @value) }
sub broadcast      ($self, @value) { _option($self, broadcast      => @value) }

sub detach ($self) {
    my ($fh, $unsent) = (fh($self), pending_datagrams($self));
    call($self, 'dgram.detach');
    warn Linux::Event::_Core::Refusal::message("queued packets were not sent: $unsent", undef, 0) if $unsent;
    return $fh;
}

sub _create ($class, $constructor, @options) {
    check_class_method($class);
    my $options = check(\%RULES, pairs(@options));
    my $request = Linux::Event::_Options::Dgram::request($class, $constructor, $options);
    my $callbacks =
        Linux::Event::_Core::Resource::_find_callbacks($class, $options, @CALLBACKS, 'configure_socket');
    refuse('an on_datagram callback is required') if !$callbacks->{on_datagram};

    my $hook = $callbacks->{configure_socket};
    $request->{has_hook} = $hook ? 1 : 0;
    my $self =
        $constructor eq 'new'
        ? create($class, dgram => 'dgram.new',     $request)
        : create($class, dgram => 'dgram.connect', $request);
    $callbacks->{on_error} //= \&Linux::Event::_Core::Resource::_warn_of_error;
    Linux::Event::_Core::Resource::_install($self, $callbacks,
        configure_socket => $hook && \&_configure_attempt);
    Linux::Event::_Core::Native::data($self, $options->{data});
    return ($self, $options, $hook);
}

# The hook has seen `data`, and may have replaced it.
sub _start ($self, $options) {
    return Linux::Event::_Core::Resource::_start($self, { loop => $options->{loop} });
}

sub _configure_attempt ($self, $address) {
    my $hook = callback_meta($self)->{callbacks}{configure_socket};
    my $complaint =
        Linux::Event::_Core::Resource::_try(sub () { $hook->($self, fh($self), 'connect', $address) });
    call($self, 'dgram.hook_died', $complaint) if defined $complaint;
    return;
}

sub _option ($self, $name, @value) {
    my $rules = \%Linux::Event::_Options::Dgram::POLICY;
    return call($self, 'dgram.option', $name,
        Linux::Event::_Options::Socket::new_value($rules, $name, @value));
}

1;

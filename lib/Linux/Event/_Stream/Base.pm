package Linux::Event::_Stream::Base;

# The methods that Stream, Pipe and TTY share. `write`, `send`, `set_deadline` and the reads are XS.

use v5.36;

use parent 'Linux::Event::_Core::Resource';

use Linux::Event::_Core::Handles      qw(handle_for unread);
use Linux::Event::_Core::Native       qw(call call_runtime forward hide_imports private_get);
use Linux::Event::_Core::Options      qw(pairs);
use Linux::Event::_Core::Refusal      qw(refuse);
use Linux::Event::_Stream::Class      ();
use Linux::Event::_Stream::Consumer   ();
use Linux::Event::_Stream::Operations ();

our $VERSION = '0.300';

forward(stream => result => qw(state is_closed is_terminal has_read has_write fd read_fd write_fd));
forward(stream => result => qw(is_read_paused is_read_eof is_read_closed is_write_ended is_write_blocked));
forward(stream => result => qw(is_writable take_input));
forward(stream => object => 'close_when_sent');
forward(stream => result => qw(pending_bytes truncated_bytes transport_name is_transport_ready));
forward(stream => result => qw(idle_timeout read_timeout write_timeout deadline deadline_operation));
forward(stream => object => qw(close close_read close_write pause_read resume_read clear_deadline unpipe));
hide_imports();

sub connect (@) { refuse('connect is available only on Linux::Event::IO::Sock::Stream') }

sub loop       ($self) { call($self, 'resource.last_loop') }
sub last_error ($self) { Linux::Event::_Core::Native::last_error($self) }
sub transport  ($self) { private_get($self, 'transport') }

sub read_fh  ($self) { handle_for($self, stream => call($self, 'stream.read_fd')) }
sub write_fh ($self) { handle_for($self, stream => call($self, 'stream.write_fd')) }

sub fh ($self) {
    my $read_fd  = call($self, 'stream.read_fd')  // return undef;
    my $write_fd = call($self, 'stream.write_fd') // return undef;
    return $read_fd == $write_fd ? handle_for($self, stream => $read_fd) : undef;
}

sub ready   ($self, @tail) { Linux::Event::_Stream::Operations::wait_for($self, ready   => @tail) }
sub drained ($self, @tail) { Linux::Event::_Stream::Operations::wait_for($self, drained => @tail) }
sub closed  ($self, @tail) { Linux::Event::_Stream::Operations::wait_for($self, closed  => @tail) }

sub end ($self, $bytes = undef) {
    return $self         if !call($self, 'stream.is_output_open');
    $self->write($bytes) if ref $bytes || length $bytes;
    call($self, 'stream.end');
    return $self;
}

sub detach ($self) {
    call($self, 'stream.prepare_detach');
    my $handles = { read_fh => read_fh($self), write_fh => write_fh($self) };
    unread($handles->{read_fh}, call($self, 'stream.take_input')) if $handles->{read_fh};
    call($self, 'stream.detach');
    return $handles;
}

sub tune ($self, @options) {
    my ($class, $kept) = Linux::Event::_Stream::Class->of_object($self);
    call($self, 'stream.tune', $class, $kept && $kept->{given}, pairs(@options));
    return $self;
}

sub pipe_to ($self, $sink = undef, @options) {
    call($self, 'stream.pipe_to', $sink, pairs(@options));
    return $self;
}

sub transition_to ($self, $name = undef, @options) {
    return $self if !call($self, 'stream.check_live');
    my $options = pairs(@options);
    call_runtime('stream.check_transition_options', $options);
    my ($class, $kept) = Linux::Event::_Stream::Class->of_object($self);
    my $target  = _target($self, $class, $name);
    my @request = ($target, $kept->@{qw(given tuning)}, $options);
    call($self, 'stream.check_transition', @request);
    return $self if !call($self, 'stream.check_live');    # that wrote held output, which may have failed

    Linux::Event::_Stream::Consumer::prepare_swap($self, $class->{consumer}, $target->{consumer});
    $target->install_callbacks(bless($self, $name), $kept);
    call($self, 'stream.transition', @request);
    return $self;
}

sub _target ($self, $class, $name) {
    refuse('target class is required') if ref $name || !length $name;
    refuse("$name is already active")  if $name eq ref $self;
    my $kind = Linux::Event::_Stream::Class::kind_of($name);
    refuse("cannot change ordered-byte resource kind ($class->{kind} -> $kind)") if $kind ne $class->{kind};
    return Linux::Event::_Stream::Class->of($name);
}

1;

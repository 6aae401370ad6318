package Linux::Event::Web::Writer;

use v5.36;

use Linux::Event::_Core::Native       qw(hide_imports);
use Linux::Event::_Core::Refusal      qw(refuse);
use Linux::Event::_Operation::Start   qw(closed_error operation);
use Linux::Event::_Operation::Waiters ();

our $VERSION = '0.300';

hide_imports();

# The exchange holds only the state, so that it learns when the application lets go of the writer.
sub _new ($class, $exchange) {
    my $state = bless { waiters => Linux::Event::_Operation::Waiters->new }, "${class}::_State";
    $exchange->{source} = $state if !$exchange->{is_over};
    return bless { exchange => $exchange, state => $state }, $class;
}

sub write ($self, $bytes = undef) {
    refuse('the writer is closed') if $self->{is_closed};
    my $exchange   = $self->{exchange};
    my $connection = $exchange->connection // return 0;
    return $exchange->attempt(sub ($) { $connection->_write_body('' . ($bytes // '')) }) ? 1 : 0;
}

sub close ($self) {
    $self->{exchange}->attempt('finish') if !$self->{is_closed}++;
    return;
}

sub is_writable ($self) { $self->{exchange}->connection ? 1 : 0 }

sub drained ($self, @tail) {
    return $self->_wait(
        drained => \@tail,
        sub ($operation, $connection) {
            return $operation->fail(closed_error('drained')) if !$connection;
            return $connection->is_write_blocked
                ? $self->{state}{waiters}->add(drained => $operation)
                : $operation->done;
        }
    );
}

sub closed ($self, @tail) {
    return $self->_wait(
        closed => \@tail,
        sub ($operation, $connection) {
            $connection ? $self->{state}{waiters}->add(closed => $operation) : $operation->done;
        }
    );
}

sub _wait ($self, $name, $tail, $start) {
    my $exchange = $self->{exchange};
    return operation($exchange->loop, $name, $tail,
        sub ($operation, $) { $start->($operation, $exchange->connection) });
}

sub DESTROY ($self) { $self->{is_closed} || ($self->{exchange} && $self->{exchange}->abandon('writer')) }

sub CLONE_SKIP (@) { 1 }

sub Linux::Event::Web::Writer::_State::on_drain ($state) { $state->{waiters}->done('drained') }
sub Linux::Event::Web::Writer::_State::on_close ($state) { $state->on_end }

sub Linux::Event::Web::Writer::_State::on_end ($state) {
    $state->{waiters}->fail('drained');
    return $state->{waiters}->done('closed');
}

1;

package Linux::Event::_Operation::Process;

# The one-shot operations of a Process.

use v5.36;

use Errno        qw(EPIPE);
use Scalar::Util qw(reftype);

use Linux::Event::_Core::Callbacks  qw(install_callbacks warn_of_error);
use Linux::Event::_Core::Native     qw(call call_runtime callback_meta private_hash);
use Linux::Event::_Core::Options    qw(check_class_method pairs);
use Linux::Event::_Core::Refusal    qw(refuse);
use Linux::Event::_Operation::Start qw(closed_error operation);

our $VERSION = '0.300';

my $FOR_EVER = 2147483647;

sub wait ($process, @tail) {
    my $start = sub ($operation, $) {
        return _finish_wait($process, $operation) if call($process, 'process.is_terminal');
        my $waiters = private_hash($process)->{waiters} //= _start_listening($process);
        @$waiters = ((grep { $_->is_pending } @$waiters), $operation);
    };
    return operation(call($process, 'resource.last_loop'), wait => \@tail, $start);
}

# Puts subs of ours in front of the program's callbacks.
sub _start_listening ($process) {
    my ($callbacks, @waiters) = callback_meta($process)->{callbacks};
    my $finish = sub ($self) {
        my @pending = grep { $_->is_pending } splice @waiters;
        _finish_wait($self, $_) for @pending;
        return scalar @pending;
    };
    install_callbacks(
        $process,
        $callbacks,
        on_exit => sub ($self) {
            $finish->($self);
            $callbacks->{on_exit}->($self) if $callbacks->{on_exit};
        },
        on_error => sub ($self, $error) {
            my $is_received = call($self, 'process.state') eq 'failed' && $finish->($self);
            return
                if $is_received && $callbacks->{on_error} == \&warn_of_error;
            $callbacks->{on_error}->($self, $error);
        },
    );
    return \@waiters;
}

sub _finish_wait ($process, $operation) {
    my $state = call($process, 'process.state');
    return $operation->done($process) if $state eq 'exited';
    my $error = $state eq 'failed' && Linux::Event::_Core::Native::last_error($process);
    return $operation->fail($error || closed_error('wait'));
}

sub run ($class, @options) {
    check_class_method($class);
    my @callback = @options % 2 && (reftype($options[-1]) // '') eq 'CODE' ? pop @options : ();
    my %spawn    = pairs(@options)->%*;
    my %own      = map { $_ => delete $spawn{$_} } grep { exists $spawn{$_} } qw(loop input max_output);
    my $options  = { %own, call_runtime('check.run', \%own)->%* };
    refuse("$_ cannot be given: the result has the output and the status")
        for grep { /\Aon_/ } sort keys %spawn;
    refuse('input cannot be combined with stdin') if defined $options->{input} && exists $spawn{stdin};

    my $start = sub ($operation, $) {
        local $@ = undef;
        return if eval { _start_run($class, $operation, $options, \%spawn); 1 };
        return $@ isa Linux::Event::Error ? $operation->fail($@) : die $@;
    };
    return operation($options->{loop}, run => \@callback, $start);
}

sub _start_run ($class, $operation, $options, $spawn) {
    my ($input, $limit) = $options->@{qw(input max_output)};
    my $result = { stdout => '', stderr => '' };
    my %wiring =
        $spawn->{pty} ? () : (stdout => 'pipe', stderr => 'pipe', defined $input ? (stdin => 'pipe') : ());
    %wiring = (%wiring, %$spawn);

    my %collectors;
    for my $name (grep { ($wiring{$_} // '') eq 'pipe' || ($_ eq 'stdout' && $spawn->{pty}) } keys %$result) {
        $collectors{"on_$name"} = sub ($process, $bytes) {
            return if !$operation->is_pending;
            my $size = length($result->{stdout}) + length($result->{stderr}) + length $bytes;
            return $result->{$name} .= $bytes if $size <= $limit;
            _kill($process, $spawn);
            return $operation->fail(_output_limit_error($limit));
        };
    }
    my $on_exit = sub ($process) {
        $result->{$_} = $process->$_ for qw(exit_code term_signal timed_out);
        $operation->done($result);
    };

    # A child need not read all of its input.
    my $on_error = sub ($process, $error) {
        return if ($error->errno // 0) == EPIPE && $error->operation eq 'write_stdin';
        _kill($process, $spawn);
        $operation->fail($error);
    };
    my $process = $class->spawn(
        output_grace => $FOR_EVER,
        %wiring, %collectors,
        on_exit  => $on_exit,
        on_error => $on_error,
        loop     => $options->{loop},
    );
    $operation->on_cancel(sub () { _kill($process, $spawn) });
    $process->write_stdin($input) if length $input;
    $process->close_stdin         if defined $input || ($wiring{stdin} // '') eq 'pipe';
    return;
}

# Its descendants may go on writing, so the pipes close as soon as it has been reaped.
sub _kill ($process, $spawn) {
    local $@ = undef;
    my $method = $spawn->{process_group} || $spawn->{pty} ? 'signal_group' : 'signal';

    # The kernel refuses a signal to a child that has changed its user.
    warn "$@\n" if !eval { $process->$method('KILL'); 1 };
    return call($process, 'process.end_grace');
}

sub _output_limit_error ($limit) {
    my $message = "the child wrote more than max_output, $limit bytes, and was killed";
    return Linux::Event::Error->new(
        type      => 'output_limit',
        operation => 'run',
        message   => $message,
        limit     => $limit
    );
}

1;

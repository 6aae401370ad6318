package Linux::Event::Kernel::Process;

use v5.36;

use parent 'Linux::Event::_Core::Resource';

use Linux::Event::_Core::Handles qw(descriptor_of);
use Linux::Event::_Core::Native  qw(call call_runtime create forward hide_imports private_hash private_get);
use Linux::Event::_Core::Options
    qw(boolean check check_class_method coderefs common_rules integer is_digits pairs);
use Linux::Event::_Core::Refusal     qw(refuse);
use Linux::Event::_Core::SignalNames ();
use Linux::Event::_Options::Spawn    ();

our $VERSION = '0.200';

my @STDIO = qw(stdin stdout stderr);

# The stream that must be a pipe for each of these callbacks to make sense.
my %NEEDS_PIPE = (
    on_stdin_drain => 'stdin',
    (map { ("on_$_" => $_, "on_${_}_line" => $_, "on_${_}_eof" => $_) } qw(stdout stderr)),
);
my @CALLBACKS   = (qw(on_exit on_error), sort keys %NEEDS_PIPE);
my %SPAWN_RULES = (common_rules(), coderefs(@CALLBACKS), Linux::Event::_Options::Spawn::rules());
my %NEW_RULES   = (common_rules(), coderefs(@CALLBACKS), pid => integer(1), reap => \&boolean);

forward(process => result => qw(core_dumped exit_code exited is_running is_terminal pending_stdin_bytes pid));
forward(process => result => qw(raw_status state term_signal timed_out));
forward(process => object => qw(close_stdin pause_output resume_output));
forward(resource => result => 'loop');
hide_imports();

sub spawn ($class, @options) {
    my ($options, $callbacks) = _check($class, \%SPAWN_RULES, @options);
    my $recipe = Linux::Event::_Options::Spawn::merged($class, $options);
    for my $name (grep { $NEEDS_PIPE{$_} && $callbacks->{$_} } @CALLBACKS) {
        my $wiring = $recipe->{ $NEEDS_PIPE{$name} };
        refuse("$name requires $NEEDS_PIPE{$name} => pipe") if $wiring ne 'pipe' && $wiring ne 'pty';
    }
    $recipe->{"${_}_by_lines"} = _is_read_by_lines($_, $options, $callbacks) for qw(stdout stderr);
    Linux::Event::_Core::Native::check_taint($recipe->{command}->@*,
        $recipe->{cwd}, ($recipe->{env} // [])->@*);
    delete $recipe->@{ qw(data loop), @CALLBACKS };
    my $handles = delete $recipe->{handles} // {};
    $handles->{$_} = delete $recipe->{ $STDIO[$_] } for grep { ref $recipe->{ $STDIO[$_] } } keys @STDIO;
    my $self = create($class, hash => 'process.spawn', $recipe);
    private_hash($self)->{handles} = $handles;
    return _start($self, $options, $callbacks);
}

sub new ($class, @options) {
    my ($options, $callbacks) = _check($class, \%NEW_RULES, @options);
    refuse("$_ is unavailable when observing an existing process")
        for grep { $NEEDS_PIPE{$_} && $callbacks->{$_} } @CALLBACKS;
    my $self = create(
        $class,
        hash => 'process.new',
        $options->{pid} // refuse('pid is required'), $options->{reap} // 1
    );
    return _start($self, $options, $callbacks);
}

sub reaped ($, $pid, $status) {
    return call_runtime('runtime.reaped', $pid, $status);
}

sub last_error ($self) { Linux::Event::_Core::Native::last_error($self) }

sub signal ($self, $signal = undef) {
    call($self, 'process.signal', _signal_number($signal));
    return $self;
}

sub signal_group ($self, $signal = undef) {
    call($self, 'process.signal_group', _signal_number($signal));
    return $self;
}

sub resize ($self, $rows = undef, $columns = undef) {
    call($self, 'process.resize',
        Linux::Event::_Options::Spawn::window(size => { rows => $rows, columns => $columns }));
    return $self;
}

sub write_stdin ($self, $bytes = undef) {
    refuse('bytes must be a defined scalar') if !defined $bytes || ref $bytes;
    refuse('bytes must be a byte string')    if !utf8::downgrade($bytes .= '', 1);
    return call($self, 'process.write_stdin', $bytes);
}

# A handle means what it means at attachment, and is not kept open for longer.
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

# Output goes to one of two callbacks. As elsewhere, an option wins over a method.
sub _is_read_by_lines ($stream, $options, $callbacks) {
    my @names = ("on_$stream", "on_${stream}_line");
    my @found = grep { $options->{$_} } @names;
    @found = grep { $callbacks->{$_} } @names if !@found;
    refuse("$names[0] cannot be combined with $names[1]") if @found > 1;
    return @found && $found[0] eq $names[1] ? 1 : 0;
}

sub _check ($class, $rules, @options) {
    check_class_method($class);
    my $given     = pairs(@options);
    my $callbacks = Linux::Event::_Core::Resource::_find_callbacks($class, $given, @CALLBACKS);
    refuse('an on_exit callback is required') if !$callbacks->{on_exit} && !exists $given->{on_exit};
    return (check($rules, $given), $callbacks);
}

sub _start ($self, $options, $callbacks) {
    Linux::Event::_Core::Resource::_install($self,
        { on_error => \&Linux::Event::_Core::Resource::_warn_of_error, %$callbacks });
    return Linux::Event::_Core::Resource::_start($self, $options);
}

sub _signal_number ($signal) {
    my $number = Linux::Event::_Core::SignalNames::number($signal)
        // refuse('signal must be a positive integer or a signal name');
    return $number > 2147483647 ? 2147483647 : $number;
}

1;

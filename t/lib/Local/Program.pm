package Local::Program;

# A program that a test starts, and that is stopped when the object goes.

use v5.36;

use IO::Handle;
use POSIX ();

my $LIFETIME = 300;

# Standard output and standard error both come back through `line` and `finish`.
sub start ($class, @command) {
    pipe my $child_input, my $input or die "pipe: $!";
    my $pid = open(my $output, '-|') // die "fork: $!";
    if (!$pid) {
        open STDIN,  '<&', $child_input or POSIX::_exit(126);
        open STDERR, '>&', \*STDOUT     or POSIX::_exit(126);
        alarm $LIFETIME;    # survives exec, and ends the program even if the test is killed
        exec { $command[0] } @command or POSIX::_exit(127);
    }
    $input->autoflush(1);
    return bless { pid => $pid, parent => $$, input => $input, output => $output }, $class;
}

sub perl ($class, @arguments) {
    return $class->start($^X, (map { "-I$_" } grep { !ref } @INC), @arguments);
}

sub is_installed ($class, $name) {
    return scalar grep { -x "$_/$name" } split /:/, $ENV{PATH};
}

sub pid    ($self) { return $self->{pid} }
sub output ($self) { return $self->{output} }

sub type ($self, $text) { print { $self->{input} } $text or die "write: $!"; return $self }

sub line ($self) { return scalar readline $self->{output} }

# The example servers announce their port on their first line.
sub port ($self) {
    return $self->{port} //= do {
        my $line = $self->line // 'no output';
        $line =~ /\Alistening on \S+ port (\d+)$/ ? $1 : die "the server did not start: $line";
    };
}

# Ends its input and waits. Returns the wait status and the rest of the output.
sub finish ($self) {
    close $self->{input};
    my $rest = do { local $/ = undef; readline $self->{output} };
    close delete $self->{output};
    return ($?, $rest // '');
}

sub stop ($self) {
    kill TERM => $self->{pid};
    return $self->finish;
}

sub DESTROY ($self) {
    local ($?, $!) = (0, 0);
    $self->stop if $self->{output} && $self->{parent} == $$;
}

1;

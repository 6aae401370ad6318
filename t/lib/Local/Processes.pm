package Local::Processes;

# Children for the tests of Process. They are small Perl programs, so the tests need no other tool.

use v5.36;

use Exporter qw(import);
use Linux::Event::Kernel::Process;
use Local::Loop ();
use Local::Test qw(wait_for);

our @EXPORT_OK = qw(await has_exited perl_child);

# Records its callbacks in `log` and its output in `out` and `err`. The options may replace them.
sub perl_child ($loop, $source, %options) {
    %options = (stdout => 'pipe', %options);
    my %callbacks = (
        on_exit  => sub ($self) { push $self->{log}->@*, 'exit' },
        on_error => sub ($self, $error) { push $self->{log}->@*, $error->type . '/' . $error->operation },
    );
    for my $name (grep { ($options{"std$_"} // '') eq 'pipe' } qw(out err)) {
        $callbacks{"on_std$name"}       = sub ($self, $bytes) { $self->{$name} .= $bytes };
        $callbacks{"on_std${name}_eof"} = sub ($self) { push $self->{log}->@*, "${name}_eof" };
    }
    my @command = ($^X, '-e', "alarm 120; \$| = 1; $source", '--', (delete $options{arguments} // [])->@*);
    return Linux::Event::Kernel::Process->spawn(loop => $loop, command => \@command, %callbacks, %options);
}

sub await ($loop, $process) {
    wait_for $loop, sub { $process->is_terminal };
    return $process;
}

# Waits, with no turn of its Loop, until the process is a zombie or is gone.
sub has_exited ($pid) {
    return wait_for(
        Linux::Event::Loop->new,
        sub {
            open my $stat, '<', "/proc/$pid/stat" or return 1;
            return (readline($stat) // ') Z ') =~ /\) Z /;
        }
    );
}

1;

use v5.36;
use lib 't/lib';

use Linux::Event::IO::Pipe;
use Local::Processes qw(await);
use Local::Test      qw(refused wait_for);
use Test::More;

plan skip_all => 'there are no pseudoterminals' if !-w '/dev/ptmx';

my $loop = Linux::Event::Loop->new;

my $START = <<~'PERL';
    use v5.36;
    use Linux::Event::IO::TTY;
    use Linux::Event::Kernel::Signal;
    use POSIX ();
    alarm 100;
    STDOUT->autoflush(1);
    my $loop = Linux::Event::Loop->new;
    sub tty (%options) {
        (delete $options{class} // 'Linux::Event::IO::TTY')
            ->new(loop => $loop, read_fh => \*STDIN, write_fh => \*STDOUT, on_data => sub (@) { }, %options);
    }
    sub mode () {
        (my $termios = POSIX::Termios->new)->getattr(0);
        return $termios->getlflag & POSIX::ICANON ? 'cooked ' : 'raw ';
    }
    PERL

# The program runs as the foreground job of a terminal of its own.
sub on_terminal ($source) {
    return Linux::Event::Kernel::Process->spawn(
        loop      => $loop,
        command   => [$^X, (map { "-I$_" } grep { !ref } @INC), '-e', $START . $source],
        pty       => { rows => 30, columns => 90 },
        on_stdout => sub ($self, $bytes) { $self->{out} .= $bytes },
        on_exit   => sub ($) { },
    );
}

sub output_of ($source) { await($loop, on_terminal($source))->{out} }

sub shows ($process, $pattern) {
    wait_for $loop, sub { ($process->{out} // '') =~ $pattern || $process->is_terminal };
    return $process;
}

subtest 'size and on_resize follow the window' => sub {
    my $process = on_terminal(<<~'PERL');
        package Screen {
            use parent -norequire, 'Linux::Event::IO::TTY';
            sub on_resize ($self, @size) { print "method @size;"; $self->close; print scalar(() = $self->size) }
        }
        my $signal = Linux::Event::Kernel::Signal->new(loop => $loop, signals => 'WINCH', on_signal => sub (@) { $loop->stop });
        my $tty = tty(on_resize => sub ($self, @size) { print "option @size;"; $self->close });
        kill WINCH => $$;
        $loop->run;
        $signal->cancel;
        print join('x', $tty->size), ';';
        $loop->run_until_idle;
        tty()->transition_to('Screen');
        print 'again;';
        $loop->run_until_idle;
        POSIX::sigprocmask(POSIX::SIG_BLOCK, undef, my $mask = POSIX::SigSet->new);
        print ';blocked ', $mask->ismember(28);
        PERL
    shows($process, qr/;/)->resize(40, 100);
    shows($process, qr/again/)->resize(41, 101);
    is await($loop, $process)->{out}, '30x90;option 40 100;again;method 41 101;0;blocked 0',
        'only for a change, beside a Signal, and until the close';
};

subtest 'on_resize is refused if another Loop has the signal' => sub {
    like output_of(<<~'PERL'), qr/already owned by another Loop.*count 0\z/s, 'and nothing is attached';
        my $other  = Linux::Event::Loop->new;
        my $signal = Linux::Event::Kernel::Signal->new(loop => $other, signals => 'WINCH', on_signal => sub (@) { });
        eval { tty(on_resize => sub (@) { }) };
        print $@, 'count ', $loop->count;
        PERL
};

subtest 'only a TTY takes on_resize' => sub {
    pipe my $reader, my $writer or die "pipe: $!";
    refused sub { Linux::Event::IO::Pipe->new(write_fh => $writer, on_resize => \&fail) }, 'only to a TTY';
};

subtest 'in raw mode keys arrive at once, unchanged and without echo' => sub {
    my $process = on_terminal(<<~'PERL');
        my $keys = '';
        my $tty  = tty(on_data => sub ($self, $more) { $self->end(unpack('H*', $keys) . "\n"), $self->close_read if length($keys .= $more) == 3 });
        print $tty->raw_mode, $tty->raw_mode(1)->raw_mode, ';';
        $loop->run_until_idle;
        print $tty->raw_mode, "\n";
        PERL
    shows($process, qr/;/)->write_stdin("a\cC\r");
    is await($loop, $process)->{out}, "01;61030d\n0\r\n", 'and output is translated again after the close';
};

subtest 'the mode is restored' => sub {
    is output_of(<<~'PERL'), 'raw cooked ' x 5, 'by each way to let go, and by the last of two';
        for my $end (sub ($tty) { $tty->raw_mode(1)->raw_mode(0) }, 'close', 'detach', sub ($) { $loop = Linux::Event::Loop->new }) {
            my $tty = tty()->raw_mode(1);
            print mode;
            $tty->$end;
            print mode;
        }
        my @both = map { tty()->raw_mode(1) } 1, 2;
        $_->close, print mode for @both;
        PERL
    for my $end ('exit', 'close STDERR; die', 'POSIX::_exit(0)') {
        is output_of(<<~"PERL"), 'raw cooked ', "by $end";
            if (!fork) { our \$tty = tty(loop => our \$own = Linux::Event::Loop->new)->raw_mode(1); print mode; $end }
            wait;
            print mode;
            PERL
    }
    is output_of(<<~'PERL'), 'raw raw ', 'but not by a forked child';
        my $tty = tty()->raw_mode(1);
        for my $is_managed (0, 1) {
            exit if !($is_managed ? $loop->fork : fork);
            wait;
            print mode;
        }
        PERL
};

done_testing;

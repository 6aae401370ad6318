#!perl
use v5.36;

use lib 't/lib';
use Test::More;

use Errno qw(EIO);
use Fcntl qw(F_GETFD F_GETFL F_SETFD F_SETFL FD_CLOEXEC O_APPEND O_NONBLOCK);
use POSIX qw(:termios_h);

use Local::Subjects qw(LINES pty_pair subject);
use Local::Test     qw(in_child read_available refused wait_for);

my $subject = subject('one PTY') or plan skip_all => 'this system has no pseudo-terminals';
my $class   = $subject->class;

sub flags (@handles) {
    return [map { defined fileno $_ ? [0 + fcntl($_, F_GETFL, 0), 0 + fcntl($_, F_GETFD, 0)] : 'closed' }
            @handles];
}

sub inheritable ($handle) {
    fcntl $handle, F_SETFD, 0 or die "F_SETFD: $!";
    return $handle;
}

sub duplicate ($handle) {
    open my $copy, '+<&', $handle or die "dup: $!";
    return inheritable($copy);
}

sub is_taken_over ($handle) {
    fcntl($handle, F_GETFD, 0) & FD_CLOEXEC;
}

# Each returns the masters to keep open, then the constructor's handle options.
my %LAYOUTS = (
    'one handle' => sub {
        my ($slave, $master) = pty_pair();
        return ([$master], fh => inheritable($slave));
    },
    'one handle, already nonblocking' => sub {
        my ($slave, $master) = pty_pair();
        fcntl $slave, F_SETFL, O_NONBLOCK | O_APPEND or die "F_SETFL: $!";
        return ([$master], fh => $slave);
    },
    'two terminals' => sub {
        my ($read_fh, $one, $write_fh, $other) = (pty_pair(), pty_pair());
        return ([$one, $other], read_fh => inheritable($read_fh), write_fh => $write_fh);
    },
    'duplicates, like STDIN and STDOUT' => sub {
        my ($slave, $master) = pty_pair();
        return ([$master], read_fh => inheritable($slave), write_fh => duplicate($slave));
    },
);

my %ENDINGS = (
    close                 => sub ($tty, $loop) { $tty->close },
    detach                => sub ($tty, $loop) { $tty->detach },
    'input, then output'  => sub ($tty, $loop) { $tty->close_read->end },
    'output, then input'  => sub ($tty, $loop) { $tty->end->close_read },
    'the end of the Loop' => sub ($tty, $loop) { undef $$loop },
    'an error'            => sub ($tty, $loop) {
        $tty->set_deadline(after => 0, operation => 'now');
        wait_for($$loop, sub { $tty->is_closed });
    },
);

for my $layout (sort keys %LAYOUTS) {
    subtest "borrowed handles get their flags back: $layout" => sub {
        for my $ending (sort keys %ENDINGS) {
            my ($masters, %handles) = $LAYOUTS{$layout}->();
            my $before = flags(values %handles);
            my $loop   = Linux::Event::Loop->new;
            my $tty    = $class->new(loop => $loop, %handles);
            ok !grep({ !is_taken_over($_) } values %handles), 'close-on-exec while in use';
            $ENDINGS{$ending}->($tty, \$loop);
            is_deeply flags(values %handles), $before, "restored by $ending";
        }

        my ($masters, %handles) = $LAYOUTS{$layout}->();
        my $before = flags(values %handles);
        $class->new(%handles)->state;
        is_deeply flags(values %handles), $before, 'restored when dropped unattached';
        refused sub { $subject->base->new(%handles) }, 'requires on_data';
        refused sub { $class->new(%handles, deadline => {}) }, qr/./, 'refused: a bad deadline';
        is_deeply flags(values %handles), $before, 'restored by a failed construction';
    };

    subtest "a borrowed handle stays taken over while the other direction lives: $layout" => sub {
        for my $method (qw(end close_write close_read)) {
            my ($masters, %handles) = $LAYOUTS{$layout}->();
            my $loop = Linux::Event::Loop->new;
            my $tty  = $class->new(loop => $loop, %handles)->$method;
            ok !grep({ !is_taken_over($_) } values %handles), $method;
        }
    };

    subtest "owned handles are closed, or detached as they are: $layout" => sub {
        for my $ending (sort keys %ENDINGS) {
            my ($masters, %handles) = $LAYOUTS{$layout}->();
            my $loop   = Linux::Event::Loop->new;
            my $tty    = $class->new(loop => $loop, owns_handles => 1, %handles);
            my $in_use = flags(values %handles);
            $ENDINGS{$ending}->($tty, \$loop);
            is_deeply flags(values %handles), $ending eq 'detach' ? $in_use : [('closed') x keys %handles],
                $ending;
        }
    };
}

subtest 'flags are back before on_close, and the TTY then leaves the terminal alone' => sub {
    my ($slave, $master) = pty_pair();
    my ($loop, $before, $seen) = (Linux::Event::Loop->new, flags($slave));
    my $tty = $class->new(loop => $loop, fh => $slave, on_close => sub ($) { $seen = flags($slave) });
    $tty->close;
    is_deeply $seen, $before, 'restored';
    syswrite $master, "typed\n";
    $loop->poll for 1 .. 3;
    is readline($slave), "typed\n", "input is the program's again";
};

subtest 'a terminal is blocking during and after the program' => sub {
    my ($slave, $master) = pty_pair();
    my $before = flags(inheritable($slave));
    my @result = in_child(<<~'PERL', fileno $slave);
        use Linux::Event::IO::TTY;
        use Linux::Event::Loop;
        open our $terminal, '+<&=', shift or die "open: $!";
        our $loop = Linux::Event::Loop->new;
        Linux::Event::IO::TTY->new(loop => $loop, fh => $terminal, on_data => sub (@) { });
        print $terminal->blocking ? 'blocking' : 'nonblocking';
        PERL
    is_deeply \@result,      [0, 'blocking'], 'the program left its TTY open';
    is_deeply flags($slave), $before,         'and its shell gets a blocking terminal';
};

subtest 'owns_handles is 0 or 1' => sub {
    my ($slave, $master) = pty_pair();
    refused sub { $class->new(fh => $slave, owns_handles => $_) }, 'owns_handles must be zero or one'
        for undef, 2, -1, 'yes', [];
    ok !$class->new(fh => $slave)->owns_handles, 'false by default';
    ok !$class->new(fh => $slave, owns_handles => 0)->owns_handles,   'zero';
    ok !$class->new(fh => $slave, owns_handles => !!0)->owns_handles, "Perl's false";
    ok $class->new(fh  => $slave, owns_handles => 1)->owns_handles,   'one';
};

subtest 'detach returns a shared handle under both names' => sub {
    my ($slave, $master) = pty_pair();
    is_deeply $class->new(fh => $slave)->detach, { read_fh => $slave, write_fh => $slave }, 'the same handle';
};

subtest 'duplicates work as two directions' => sub {
    my ($masters, %handles) = $LAYOUTS{'duplicates, like STDIN and STDOUT'}->();
    my $loop = Linux::Event::Loop->new;
    my $tty =
        $class->new(loop => $loop, %handles, on_data => sub ($self, $bytes) { $self->write(uc $bytes) });
    is $tty->fh, undef, 'there is no single fh';
    syswrite $masters->[0], 'echo';
    my $screen = '';
    wait_for($loop, sub { length($screen .= read_available($masters->[0])) >= 4 });
    is $screen, 'ECHO', 'both work';
};

subtest 'a master gets EIO when its slave closes' => sub {
    my ($slave, $master) = pty_pair();
    my $loop = Linux::Event::Loop->new;
    my $tty  = $class->new(loop => $loop, fh => $master);
    syswrite $slave, 'last words';
    close $slave;
    wait_for($loop, sub { $tty->is_closed });
    is $tty->events,            'data(last words) error(io/read) close', 'after the output';
    is $tty->last_error->errno, EIO,                                     'EIO';
};

subtest 'terminal settings apply, and are left alone' => sub {
    my ($slave, $master) = pty_pair();
    my $settings = POSIX::Termios->new;
    my $current  = sub {
        $settings->getattr(fileno $slave);
        [map { $settings->$_ } qw(getiflag getoflag getcflag getlflag)];
    };
    $current->();
    $settings->setlflag(ICANON);
    $settings->setattr(fileno $slave, TCSANOW) or die "tcsetattr: $!";
    my ($loop, $before) = (Linux::Event::Loop->new, $current->());

    my $tty = $subject->class(LINES)->new(loop => $loop, fh => $slave);
    is_deeply $current->(), $before, 'unchanged by new';
    my ($erase, $end_of_file) = map { chr $settings->getcc($_) } VERASE, VEOF;
    syswrite $master, "lime${erase}${erase}ne\nnext\n$end_of_file";
    wait_for($loop, sub { $tty->is_read_eof });
    is $tty->end->events, 'message(line) message(next) eof close', 'line editing and the EOF key work';
    is_deeply $current->(), $before, 'unchanged by close';
};

done_testing;

#!perl
use v5.36;

# A system call that a sandbox forbids.

use lib 't/lib';
use Test::More;

use Errno qw(ENOSYS EPERM);

use Local::Test qw(in_child skip_under_valgrind);

skip_under_valgrind 'makes system calls of its own';

my $PRELUDE = <<'END';
    use lib 't/lib';
    use Linux::Event::Loop;
    use Local::Seccomp qw(forbid);
    use Local::Test qw(unix_pair wait_for);
    forbid($ARGV[0], 0 + $ARGV[1]) or print 'no seccomp' and exit;
    my $loop = Linux::Event::Loop->new;
END

sub output_without ($call, $errno, $source) {
    my (undef, $output) = in_child($PRELUDE . $source, $call, $errno);
    plan skip_all => 'seccomp is not available' if $output eq 'no seccomp';
    return $output;
}

for my $errno (EPERM, ENOSYS) {
    for my $call (qw(io_uring_setup io_uring_enter)) {
        subtest "every reply is sent once when $call gives errno $errno" => sub {
            is output_without($call, $errno, <<'END'), '20 x abc; io_uring 0', 'by plain calls';
                use Linux::Event::IO::Sock::Stream;
                my ($count, %replies) = 0;
                my @peers = map {
                    my ($near, $far) = unix_pair();
                    my $echo = sub ($self, $bytes) { $self->write($bytes); $count++ };
                    Linux::Event::IO::Sock::Stream->new(loop => $loop, fh => $near, on_data => $echo);
                    $far
                } 1 .. 20;
                for my $byte (qw(a b c)) {
                    syswrite $_, $byte for @peers;
                    $count = 0;
                    wait_for $loop, sub { $count == 20 };
                }
                for my $peer (@peers) { sysread $peer, my $reply, 100; $replies{$reply}++ }
                print map("$replies{$_} x $_; ", keys %replies), 'io_uring ', $loop->stats->{io_uring};
END
        };
    }

    subtest "spawn works or names the call when pidfd_open gives errno $errno" => sub {
        like output_without('pidfd_open', $errno,
            <<'END'), qr/\A(?:exit 3|.*pidfd.*); no child\z/s, 'and leaves no child';
            use Linux::Event::Kernel::Process;
            my $result;
            eval {
                Linux::Event::Kernel::Process->spawn(loop => $loop, command => ['sh', '-c', 'exit 3'],
                    on_exit => sub ($self) { $result = 'exit ' . $self->exit_code });
                wait_for $loop, sub { $result };
            } or $result = "$@";
            print $result, wait == -1 ? '; no child' : '; a child';
END
    };
}

done_testing;

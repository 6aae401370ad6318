#!/usr/bin/env perl
use v5.36;
use lib 't/lib';

use Fcntl      qw(O_RDWR);
use File::Temp qw(tempdir);
use IO::Socket::INET;
use Local::Loop qw(child_prints);
use Local::Test qw(in_child read_available refused tcp_pair wait_for);
use POSIX       qw(mkfifo);
use Socket      qw(AF_UNIX SOCK_DGRAM);
use Test::More;

use Linux::Event::IO::Pipe;
use Linux::Event::IO::Sock::Dgram;
use Linux::Event::IO::Sock::Listener;
use Linux::Event::IO::Sock::Stream;
use Linux::Event::IO::TTY;

my ($PIPE, $TTY, $STREAM, $LISTENER, $DGRAM) =
    map { "Linux::Event::IO::$_" } qw(Pipe TTY Sock::Stream Sock::Listener Sock::Dgram);
my @INPUT = (on_data => sub (@) { });

sub Local::Tied::TIEHANDLE         ($class)    { bless {}, $class }
sub PerlIO::via::Scrambled::PUSHED ($class, @) { bless {}, $class }

sub listening () { IO::Socket::INET->new(LocalAddr => '127.0.0.1', Listen => 5) or die "listen: $@" }

sub fifo () {
    my $path = tempdir(CLEANUP => 1) . '/fifo';
    mkfifo $path, 0600 or die "$path: $!";
    sysopen my $handle, $path, O_RDWR or die "$path: $!";
    return $handle;
}

sub copy_of ($handle) {
    open my $copy, '+<&', $handle or die "dup: $!";
    return $copy;
}

# Each row: the class, what makes a handle and its peer, and the other options.
my @KINDS = (
    [$STREAM, \&tcp_pair,                                                            @INPUT],
    [$PIPE,   \&fifo,                                                                @INPUT],
    [$TTY,    sub { open my $master, '+<', '/dev/ptmx' or die "ptmx: $!"; $master }, @INPUT],
    [
        $DGRAM,
        sub { socketpair my $near, my $far, AF_UNIX, SOCK_DGRAM, 0 or die "socketpair: $!"; ($near, $far) },
        on_datagram => sub (@) { }
    ],
    [$LISTENER, \&listening, stream => {@INPUT}],
);

my %DISGUISES = (
    tied                 => sub ($handle) { tie *$handle,    'Local::Tied' },
    'with a layer'       => sub ($handle) { binmode $handle, ':via(Scrambled)' or die "binmode: $!" },
    'an IO::Socket::SSL' => sub ($handle) { bless $handle,   'IO::Socket::SSL' },
);

for my $kind (@KINDS) {
    my ($class, $open, @options) = @$kind;
    subtest "$class refuses a handle whose code it would bypass" => sub {
        for my $name (sort keys %DISGUISES) {
            my ($handle, $peer) = $open->();
            $DISGUISES{$name}->($handle);
            refused sub { my $object = $class->new(fh => $handle, @options) }, qr/\btls\b.*start_tls/, $name;
        }
    };

    subtest "$class leaves a shared handle blocking" => sub {
        for my $ending ('close', 'detach', 'the end of the Loop') {
            my ($handle, $peer) = $open->();
            my ($copy,   $loop) = (copy_of($handle), Linux::Event::Loop->new);
            my $object = $class->new(loop => $loop, fh => $handle, @options);
            $loop->poll;
            ok $copy->blocking, 'while in use' if $class ne $LISTENER;
            $object->can($ending) ? $object->$ending : undef $loop;
            ok $copy->blocking, "after $ending";
        }
    };
}

subtest 'a Listener gives the flag back at exit' => sub {
    for my $exit ('exit', 'POSIX::_exit(0)') {
        my $socket = listening();
        child_prints sub {
            my $loop = Linux::Event::Loop->new;
            $LISTENER->new(loop => $loop, fh => $socket, stream => {@INPUT});
            print $socket->blocking ? 'blocking' : 'nonblocking';
            $exit eq 'exit'         ? exit       : POSIX::_exit(0);
        }, 'nonblocking', 'accept needs the flag';
        ok $socket->blocking, $exit;
    }
};

subtest 'a blocking handle does not block the Loop' => sub {
    my %ends = (
        pipe => sub { pipe my $far, my $near or die "pipe: $!"; ($PIPE, write_fh => $near, $far) },
        FIFO => sub {
            my $near = fifo();
            open my $far, '<', '/proc/self/fd/' . fileno $near or die "open: $!";
            ($PIPE, write_fh => $near, $far);
        },
        socket => sub { ($STREAM, fh => tcp_pair()) },
    );
    for my $name (sort keys %ends) {
        my ($class, $option, $near, $far) = $ends{$name}->();
        my ($loop, $size, $received) = (Linux::Event::Loop->new, 6_000_000, 0);
        my $object = $class->new(loop => $loop, $option => $near, @INPUT);
        $object->write('x' x $size);
        ok $object->pending_bytes && $near->blocking, "$name: the write is queued";
        wait_for $loop, sub { ($received += length read_available($far)) >= $size };
        is $received, $size, 'and arrives';
    }
};

subtest 'a child still gets a standard handle that an object uses' => sub {
    is_deeply [in_child(<<~'PERL')], [0, 'ours, theirs'], 'STDOUT';
        use Linux::Event::IO::Pipe;
        my $pipe = Linux::Event::IO::Pipe->new(write_fh => \*STDOUT);
        $pipe->write('ours, ');
        system qw(printf theirs);
        PERL
};

subtest 'the command behind a handle is not waited for, and leaves no zombie' => sub {
    for my $ending ('close', 'the end of the Loop') {
        pipe my $gate, my $gatekeeper or die "pipe: $!";
        my $pid = open(my $from_command, '-|') // die "fork: $!";
        if (!$pid) {
            close $gatekeeper;
            alarm 60;
            sysread $gate, my $byte, 1;
            POSIX::_exit(0);
        }
        my $loop = Linux::Event::Loop->new;
        my $pipe = $PIPE->new(loop => $loop, read_fh => $from_command, @INPUT);
        $ending eq 'close' ? $pipe->close : undef $loop;
        ok !defined fileno $from_command && kill(0, $pid), "$ending returns while the command runs";
        close $gatekeeper;
        ok wait_for(Linux::Event::Loop->new, sub { !kill 0, $pid }), 'which is reaped when it ends';
    }
};

done_testing;

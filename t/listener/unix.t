use v5.36;

use Cwd            qw(getcwd);
use Errno          qw(ENOENT);
use File::Basename qw(basename dirname);
use Socket         qw(AF_UNIX SOCK_SEQPACKET pack_sockaddr_un);
use Test::More;

use lib 't/lib';
use Local::Sockets qw(accept_from dial error_is socket_path unix_listening_socket);
use Local::Test    qw(exception fd_count in_child refused wait_for);

use Linux::Event::IO::Sock::Listener;
use Linux::Event::Loop;

my $LISTENER = 'Linux::Event::IO::Sock::Listener';
my $loop     = Linux::Event::Loop->new;

sub listener_at ($path, @options) {
    return $LISTENER->new(unix => $path, stream => { on_data => sub (@) { } }, @options);
}

sub write_file ($path) {
    open my $file, '>', $path or die "$path: $!";
    print {$file} 'precious';
    close $file or die "$path: $!";
}

sub mode_of ($path) { return sprintf '%04o', (stat $path)[2] & oct 7777 }

subtest 'the path lives as long as the Listener' => sub {
    my $path = socket_path;
    for my $case (
        ['close',                  sub ($held) { $held->{listener}->close }],
        ['dropping it unattached', sub ($held) { delete $held->{listener} }],
        ['the end of its Loop',    sub ($held) { Linux::Event::Loop->new->add($held->{listener}) }],
        )
    {
        my ($name, $end) = @$case;
        my $descriptors = fd_count;
        my %held        = (listener => listener_at($path));
        ok -S $path, 'new makes the socket file';
        $end->(\%held);
        ok !-e $path, "$name removes it";
        is fd_count, $descriptors, 'and closes the socket';
    }
};

subtest 'unlink_on_close => 0 and detach keep the path' => sub {
    my ($kept, $detached) = (socket_path, socket_path);
    listener_at($kept, unlink_on_close => 0)->close;
    ok -S $kept, 'after close';

    my $socket = listener_at($detached, loop => $loop)->detach;
    my $client = dial $detached;
    ok accept_from($loop, $socket), 'a detached socket is still reached by its path';
};

subtest 'a live socket is refused, unless unlink replaces it' => sub {
    my $path = socket_path;
    my $live = unix_listening_socket $path;
    refused sub { listener_at($path) }, 'already exists';
    ok -S $path, 'the refusal keeps it';

    my $listener = listener_at($path, unlink => 1, loop => $loop);
    my $client   = dial $path;
    ok wait_for($loop, sub { $listener->accepted }), 'the replacement accepts';
    $listener->close;
    is listener_at($path, unlink => 1)->path, $path, 'unlink does not need the path to exist';
};

subtest 'nothing but a socket file is ever removed' => sub {
    my ($file, $directory, $link, $dangling, $target) = map { socket_path } 1 .. 5;
    write_file $file;
    mkdir $directory or die "mkdir: $!";
    unix_listening_socket $target;
    symlink $target,     $link     or die "symlink: $!";
    symlink socket_path, $dangling or die "symlink: $!";

    for my $path ($file, $directory, $link, $dangling) {
        refused sub { listener_at($path) },              'already exists';
        refused sub { listener_at($path, unlink => 1) }, 'non-socket path';
    }
    ok -s $file && -d $directory && -l $link && -l $dangling, 'all are kept';

    my $listener = listener_at(my $path = socket_path);
    unlink $path;
    write_file $path;
    $listener->close;
    is -s $path, 8, 'close spares a file that took the place of the socket';
};

subtest 'a second close does not remove the socket of a successor' => sub {
    my $path      = socket_path;
    my $first     = listener_at($path)->close;
    my $successor = listener_at($path);
    $first->close;
    undef $first;
    ok -S $path, 'the path is there';
};

subtest 'a relative path is removed where it was made' => sub {
    my ($path, $home) = (socket_path, getcwd);
    chdir dirname $path or die "chdir: $!";
    my $listener = listener_at(basename $path);
    chdir $home or die "chdir: $!";
    is $listener->path, basename($path), 'path is as given';
    $listener->close;
    ok !-e $path, 'close finds it after a chdir';
};

subtest 'permissions' => sub {
    my $umask = umask oct 27;
    for my $case (
        ['0750'],
        ['0600', permissions => oct 600],
        ['0777', permissions => oct 777],
        ['0000', permissions => 0]
        )
    {
        my ($mode, @options) = @$case;
        my $listener = listener_at(socket_path, @options);
        is mode_of($listener->path), $mode, @options ? "$mode as given" : 'the umask decides by default';
    }
    is umask($umask), oct 27, 'the umask is unchanged';
};

subtest 'a path that cannot be bound' => sub {
    my $descriptors = fd_count;
    my $path        = socket_path() . '/missing';
    error_is exception(sub { listener_at($path) }), 'setup/bind',
        fatal => 1,
        errno => ENOENT,
        path  => $path,
        host  => undef;

    my $prefix = socket_path;
    like exception(sub { listener_at($prefix . 'x' x 120) }), qr/too long|at most/i,
        'a path that is too long fails';
    is_deeply [glob "$prefix*"], [], 'and is not cut short';
    is fd_count, $descriptors, 'no descriptor is left';
};

subtest 'a forked child that exits leaves the path and the Listener alone' => sub {
    my ($status, $output) = in_child(<<~'PERL', socket_path);
        use IO::Socket::UNIX;
        use Linux::Event::IO::Sock::Listener;
        use Linux::Event::Loop;

        my $loop     = Linux::Event::Loop->new;
        my $listener = Linux::Event::IO::Sock::Listener->new(
            loop      => $loop,
            unix      => $ARGV[0],
            stream    => { on_data => sub (@) { } },
            on_accept => sub (@) { print 'accepted'; $loop->stop },
        );
        my $pid = fork // die "fork: $!";
        exit 0 if !$pid;
        waitpid $pid, 0;
        my $client = IO::Socket::UNIX->new(Peer => $ARGV[0]) or die "connect: $!";
        $loop->run;
        PERL
    is_deeply [$status, $output], [0, 'accepted'], 'the parent still accepts';
};

subtest 'a socket that was shut down for reading fails its Listener' => sub {
    my $loop     = Linux::Event::Loop->new;
    my @options  = (stream => { on_data => sub (@) { } }, on_error => sub (@) { });
    my $listener = Linux::Event::IO::Sock::Listener->new(loop => $loop, unix => socket_path(), @options);
    shutdown $listener->fh, 0;
    $loop->poll;
    is $listener->state, 'failed', 'and does not stay ready';
};

subtest 'a socket of packets is refused' => sub {
    socket my $socket, AF_UNIX, SOCK_SEQPACKET, 0 or die "socket: $!";
    bind $socket, pack_sockaddr_un(socket_path()) and listen $socket, 1 or die "listen: $!";
    refused sub {
        Linux::Event::IO::Sock::Listener->new(fh => $socket, stream => { on_data => sub (@) { } });
    }, 'not a SOCK_STREAM socket';
};

done_testing;

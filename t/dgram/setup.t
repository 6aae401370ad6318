use v5.36;
use lib 't/lib';

use Errno qw(EADDRINUSE ENOENT);
use Linux::Event::IO::Sock::Dgram;
use Local::Resolver;
use Local::Loop    ();
use Local::Sockets qw(error_is settle socket_path);
use Local::Test    qw(exception fd_count refused unix_pair wait_for);
use Socket         qw(AF_UNIX SOCK_DGRAM);
use Test::More;

my $DGRAM  = 'Linux::Event::IO::Sock::Dgram';
my @QUIET  = (on_datagram => sub (@) { });
my @UDP    = (host        => '127.0.0.1', port => 0, @QUIET);
my $loop   = Linux::Event::Loop->new;
my $server = $DGRAM->new(@UDP);
my @PEER   = (host => '127.0.0.1', port => $server->local->port, @QUIET);

package Hooked {
    use parent -norequire, 'Linux::Event::IO::Sock::Dgram';

    sub datagram_options ($class) { return { receive_buffer => 8192, max_datagram_size => 3 } }

    sub configure_socket ($self, $fh, $role, $address) {
        die "not this one\n" if $self->data;
        $self->{hook} = join ' ', $role, $address->port, -S $fh;
    }
}

subtest 'bad options are refused' => sub {
    my ($stream_socket) = unix_pair();
    my $before = fd_count;
    refused sub { $DGRAM->new(@QUIET, $_->@[1 .. $#$_]) },
        $_->[0]
        for (
        ['exactly one socket source'],
        ['host is required',                     port => 1],
        ['port is required',                     host => '127.0.0.1'],
        ['port must be at most 65535',           @UDP, port   => 65536],
        ['options not valid with unix: host',    @UDP, unix   => socket_path],
        ['options not valid with host: unlink',  @UDP, unlink => 1],
        ['not valid with fh',                    @UDP, fh     => $stream_socket],
        ['must be a datagram socket',            fh   => $stream_socket],
        ['options not valid',                    unix => socket_path, broadcast => 0],
        ['cannot be combined',                   @UDP, broadcast         => 1, v6only => 0],
        ['requires max_datagrams_per_tick => 0', @UDP, edge_triggered    => 1],
        ['low_watermark must be <=',             @UDP, high_watermark    => 1],
        ['max_datagram_size must be at least 1', @UDP, max_datagram_size => 0],
        ['on_ready must be a coderef',           @UDP, on_ready          => undef],
        ['unknown options: colour',              @UDP, colour            => 1],
        );
    refused sub { $DGRAM->new(host => '127.0.0.1', port => 0) },  'on_datagram callback is required';
    refused sub { $server->new(@UDP) },                           'class method';
    refused sub { $DGRAM->connect(@PEER, local_host => 'name') }, 'local_host must be a numeric';
    refused sub { $DGRAM->connect(@PEER, local_host => '::1', broadcast => 1) }, 'local_host conflicts with';
    refused sub { $DGRAM->connect(@QUIET, unix => 'x', unlink => 1) },           'options not valid';
    is fd_count, $before, 'no descriptor is left';
};

subtest 'new throws what the system refuses' => sub {
    error_is exception(sub { $DGRAM->new(@PEER) }), 'setup/bind',
        errno => EADDRINUSE,
        fatal => 1,
        port  => $server->local->port;
    error_is exception(sub { $DGRAM->new(@UDP, v6only => 1) }), 'socket_configuration/setsockopt',
        option => 'v6only';
};

subtest 'connect reports it, inside the call' => sub {
    my @log;
    my @callbacks = map {
        my $name = $_;
        ("on_$name" => sub (@) { push @log, $name })
    } qw(ready error close);
    my $dgram = $DGRAM->connect(loop => $loop, unix => socket_path, @QUIET, @callbacks);
    is_deeply [@log, $dgram->state], [qw(error failed)], 'the state is failed';
    error_is $dgram->last_error, 'setup/connect', errno => ENOENT, fatal => 1;
    settle $loop;
    is "@log", 'error', 'and nothing follows';
};

subtest 'a name is looked up without blocking' => sub {
    Local::Resolver::script('peer.test', addresses => ['127.0.0.1'], delay => 0.02);
    Local::Resolver::script('none.test', error => 'no such name');
    my $ready = 0;
    my $dgram = $DGRAM->connect(loop => $loop, @PEER, host => 'peer.test', on_ready => sub ($) { $ready++ });
    is_deeply [map { $dgram->$_ } qw(state is_connected fd local)], ['resolving', 1, undef, undef],
        'meanwhile';
    refused sub { $loop->fork }, 'must be active before fork';
    wait_for $loop, sub { $ready };
    is $dgram->close->peer->port, $server->local->port, 'then it is connected';

    $dgram = $DGRAM->connect(loop => $loop, @PEER, host => 'none.test', on_error => sub (@) { });
    wait_for $loop, sub { $dgram->is_terminal };
    error_is $dgram->last_error, 'resolve/resolve', host => 'none.test', resolver_message => 'no such name';
};

subtest 'on_ready comes from the Loop, once, unless it is closed first' => sub {
    my @log;
    my @dgrams = map {
        $DGRAM->new(loop => $loop, @UDP, data => $_, on_ready => sub ($self) { push @log, $self->data })
    } 1, 2;
    is "@log", '', 'not inside new';
    $dgrams[1]->close;
    settle $loop;
    is "@log", '1', 'only the open one';
    $dgrams[0]->close;
};

subtest 'class policy and configure_socket' => sub {
    my $bound = Hooked->new(@UDP);
    is $bound->{hook},         'bind ' . $bound->local->port . ' 1',     'after binding';
    is $bound->receive_buffer, 16384,                                    'the policy is applied';
    is +Hooked->new(@UDP, receive_buffer => 4096)->receive_buffer, 8192, 'and the constructor wins';
    is +Hooked->new(@QUIET, fh => $bound->fh)->{hook}, 'adopted ' . $bound->local->port . ' 1', 'on adoption';
    is +Hooked->connect(loop => $loop, @PEER)->close->{hook}, 'connect ' . $server->local->port . ' 1',
        'before connecting';

    my $path = socket_path;
    error_is exception(sub { Hooked->new(@QUIET, unix => $path, unlink_on_close => 0, data => 1) }),
        'socket_configuration/configure_socket', message => 'not this one';
    ok !-e $path, 'a failed setup removes its path';
    my $failed = Hooked->connect(loop => $loop, @PEER, data => 1, on_error => sub (@) { });
    error_is $failed->last_error, 'socket_configuration/configure_socket', message => 'not this one';
};

subtest 'live options' => sub {
    my $dgram = $DGRAM->new(@UDP);
    is_deeply [$dgram->broadcast, $dgram->broadcast(1), $dgram->send_buffer(8192)], [0, 1, 16384],
        'read and set';
    refused sub { $dgram->broadcast(1, 2) },    'zero or one argument';
    refused sub { $dgram->close->send_buffer }, 'no active socket';
};

subtest 'what each ending does to the socket and its path' => sub {
    my %ending = (
        close  => sub ($dgram) { $$dgram->close },
        detach => sub ($dgram) { $$dgram->detach },
        drop   => sub ($dgram) { undef $$dgram }
    );
    for my $name (sort keys %ending) {
        my ($path, $closes) = (socket_path, 0);
        my $dgram =
            $DGRAM->new(@QUIET, unix => $path, permissions => oct 600, on_close => sub ($) { $closes++ });
        is + (stat $path)[2] & oct 777, oct 600, 'permissions';
        refused sub { $DGRAM->new(@QUIET, unix => $path) }, 'already exists';
        my $fh = $dgram->fh;
        $ending{$name}->(\$dgram);
        my $stays = $name eq 'detach' ? 1 : 0;
        is_deeply [0 + !!-S $path, 0 + defined fileno $fh, $closes],
            [$stays, $stays, 0 + ($name eq 'close')], $name;
    }
    socketpair my $near, my $far, AF_UNIX, SOCK_DGRAM, 0 or die "socketpair: $!";
    ok $DGRAM->new(@QUIET, fh => $near)->close->is_connected, 'an adopted socket with a peer is connected';
    ok defined fileno $near,                                  'and stays open';
    $DGRAM->new(@QUIET, fh => $near, owns_socket => 1)->close;
    ok !defined fileno $near, 'unless it is owned';
};

done_testing;

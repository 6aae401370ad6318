use v5.36;

use Fcntl qw(F_GETFD F_GETFL FD_CLOEXEC O_NONBLOCK);
use IO::Socket::INET;
use Scalar::Util qw(refaddr weaken);
use Socket       qw(AF_INET AF_INET6 AF_UNIX SOL_SOCKET);
use Test::More;

use lib 't/lib';
use Local::Sockets qw(
    accept_from bound_socket can_bind_device fill_backlog has_ipv6 is_readable listening_socket port_of
    read_bytes read_to_eof recording settle socket_path unix_listening_socket
);
use Local::Test qw(fd_count loop_sleeps refused reset_connection wait_for);

use Local::Resolver;
use Linux::Event::IO::Sock::Stream;
use Linux::Event::Loop;

my $STREAM = 'Linux::Event::IO::Sock::Stream';
my $loop   = Linux::Event::Loop->new;

sub talks_to ($server, $family, %target) {
    my ($events, %callbacks) = recording;
    my $stream = $STREAM->connect(loop => $loop, %target, %callbacks);
    is_deeply $events, [], 'no callback runs inside connect';

    my $far = accept_from $loop, $server;
    syswrite $far, 'hello';
    wait_for $loop, sub { @$events >= 2 };
    is_deeply $events, ['ready', 'data hello'], 'on_ready runs once, before input';
    is $stream->peer->family,  $family,          'the family of the peer';
    is $stream->local->family, $family,          'the local family';
    is $stream->peer->port,    port_of($server), 'the port of the peer' if $family ne 'unix';
    is $stream->peer->path,    $target{unix},    'the path of the peer' if $target{unix};

    $stream->end('goodbye');
    is read_to_eof($loop, $far), 'goodbye', 'output arrives';
    $stream->close;
}

for my $host ('127.0.0.1', '[127.0.0.1]', " 127.0.0.1\t", '::1', '[::1]', ' ::1 ') {
    subtest "the literal '$host' connects without a lookup" => sub {
        my ($bare) = $host =~ /([\d.:]+)/;
        plan skip_all => 'cannot bind ::1' if $bare eq '::1' && !has_ipv6;
        Local::Resolver::script($_, error => 'a literal was looked up') for $host, $bare;
        my $server = listening_socket $bare;
        talks_to $server, $bare eq '::1' ? 'inet6' : 'inet', host => $host, port => port_of($server);
    };
}

subtest 'a Unix path' => sub {
    my $path = socket_path;
    talks_to unix_listening_socket($path), 'unix', unix => $path;
};

for my $case ([inet => AF_INET, '127.0.0.1'], [inet6 => AF_INET6, '::1'], [unix => AF_UNIX]) {
    my ($family, $number, $host) = @$case;
    subtest "a packed $family address" => sub {
        plan skip_all => 'cannot bind ::1' if $family eq 'inet6' && !has_ipv6;
        my $server = $host ? listening_socket($host) : unix_listening_socket(socket_path);
        talks_to $server, $family, sockaddr => getsockname($server), family => $number;
    };
}

subtest 'states, from unattached to detached' => sub {
    my $server = listening_socket;
    my ($events, %callbacks) = recording;
    my $descriptors = fd_count;
    my $stream      = $STREAM->connect(host => '127.0.0.1', port => port_of($server), data => 7, %callbacks);
    my $unknown     = sub { [map { $stream->$_ } qw(fh fd local peer transport_name)] };

    is $stream->state, 'unattached', 'unattached without a Loop';
    is $stream->data,  7,            'data is set';
    is fd_count,       $descriptors, 'no socket is made before attachment';
    ok !is_readable($server), 'the server sees nothing';
    is_deeply $unknown->(), [(undef) x 5], 'nothing is known of the socket';
    refused sub { $stream->detach }, 'not established';

    my $filler = fill_backlog $server;
    is refaddr $loop->add($stream), refaddr $stream, 'add returns the same object';
    settle $loop;
    is $stream->state, 'connecting', 'connecting while the server does not answer';
    is_deeply $unknown->(), [(undef) x 5], 'still nothing is known of the socket';
    refused sub { $stream->detach },                       'not established';
    refused sub { $loop->add($stream) },                   'not unattached';
    refused sub { Linux::Event::Loop->new->add($stream) }, 'not unattached';

    accept_from $loop, $server;
    wait_for $loop, sub { @$events };
    is $stream->state,          'active',           'active once established';
    is $stream->transport_name, 'plain',            'the transport is plain';
    is $stream->fd,             fileno $stream->fh, 'fd is the number of fh';
    ok fcntl($stream->fh, F_GETFL, 0) & O_NONBLOCK, 'nonblocking';
    ok fcntl($stream->fh, F_GETFD, 0) & FD_CLOEXEC, 'close-on-exec';

    my $socket = $stream->detach;
    is $stream->state, 'detached', 'detached';
    syswrite $socket, 'mine';
    is read_bytes($loop, accept_from($loop, $server), 4), 'mine', 'the handle is still connected';
    is_deeply $events, ['ready'], 'on_ready was the only callback';
};

subtest 'the Loop keeps a connecting Stream alive, until it closes' => sub {
    my $server = listening_socket;
    my ($events, %callbacks) = recording;
    weaken(my $stream =
            $STREAM->connect(loop => $loop, host => '127.0.0.1', port => port_of($server), %callbacks));
    wait_for $loop, sub { @$events };
    is $stream->state, 'active', 'it connects with no reference of ours';
    $stream->close;
    settle $loop;
    is $stream, undef, 'and is freed when closed';
};

package Client {
    use parent -norequire, 'Linux::Event::IO::Sock::Stream';
    sub new      ($class, @)     { die 'connect called new' }
    sub on_ready ($self)         { $self->{ready} = 'method' }
    sub on_data  ($self, $bytes) { $self->{input} .= $bytes }
}

subtest 'a subclass connects without its new, and an option replaces a method' => sub {
    my $server = listening_socket;
    my @target = (loop => $loop, host => '127.0.0.1', port => port_of($server));
    my $plain  = Client->connect(@target);
    my $custom = Client->connect(@target, on_ready => sub ($self) { $self->{ready} .= 'option' });
    wait_for $loop, sub { $plain->{ready} && $custom->{ready} };
    is ref $plain,       'Client', 'the class is kept';
    is $plain->{ready},  'method', 'the method ran';
    is $custom->{ready}, 'option', 'the option ran instead';
    $_->close for $plain, $custom;
};

subtest 'local binding' => sub {
    my $server  = listening_socket;
    my $connect = sub (%local) {
        my ($events, %callbacks) = recording;
        my $stream = $STREAM->connect(
            loop => $loop,
            host => '127.0.0.1',
            port => port_of($server),
            %local, %callbacks
        );
        wait_for $loop, sub { @$events };
        return $stream;
    };

    # Another process may take a free port before we do.
    my $from_free_port = sub (%local) {
        my ($stream, $port);
        for (1 .. 5) {
            $port   = port_of(bound_socket);
            $stream = $connect->(%local, local_port => $port);
            last if !$stream->last_error;
        }
        return ($stream->close->local, $port);
    };

    is $connect->(local_host => '127.0.0.5')->close->local->host, '127.0.0.5', 'local_host';

    my ($local, $port) = $from_free_port->();
    is $local->port, $port, 'local_port alone';

    ($local, $port) = $from_free_port->(local_host => '127.0.0.6');
    is_deeply [$local->host, $local->port], ['127.0.0.6', $port], 'both together';

SKIP: {
        skip 'SO_BINDTODEVICE is not permitted', 1 if !can_bind_device;
        my $stream = $connect->(bind_device => 'lo');
        is unpack('Z*', getsockopt $stream->fh, SOL_SOCKET, 25), 'lo', 'bind_device';
        $stream->close;
    }
};

subtest 'a Unix connect to a full backlog waits for room' => sub {
    my $path   = socket_path;
    my $server = unix_listening_socket $path;
    my $filler = fill_backlog $server;
    my ($events, %callbacks) = recording;
    my $stream = $STREAM->connect(loop => $loop, unix => $path, timeout => 0, %callbacks);
    $stream->write('patient');

    loop_sleeps $loop;
    is $stream->state, 'connecting', 'it does not look connected';
    is_deeply $events, [], 'and no callback runs';

    accept_from $loop, $server;
    is read_bytes($loop, accept_from($loop, $server), 7), 'patient', 'it connects once there is room';
    is_deeply $events, ['ready'], 'on_ready runs then';
    $stream->close;
};

subtest 'an answer that a reset follows before the first turn is delivered' => sub {
    for my $request ('', 'queued') {
        my ($loop, @heard) = Linux::Event::Loop->new;
        my $server = IO::Socket::INET->new(LocalAddr => '127.0.0.1', Listen => 1) or die "listen: $@";
        my $client = Linux::Event::IO::Sock::Stream->connect(
            loop     => $loop,
            host     => '127.0.0.1',
            port     => $server->sockport,
            on_data  => sub ($, $bytes) { push @heard, $bytes },
            on_error => sub ($, $error) { push @heard, $error->type },
        );
        $client->write($request);
        my $accepted = $server->accept;
        syswrite $accepted, 'busy';
        reset_connection($accepted);
        $loop->run_until_idle;
        is "@heard", 'busy io', "with '$request' to send";
    }
};

done_testing;

use v5.36;

use Scalar::Util qw(refaddr);
use Socket       qw(IPPROTO_TCP SOL_SOCKET TCP_KEEPCNT TCP_NODELAY);
use Test::More;

use lib 't/lib';
use Local::Sockets qw(
    can_bind_device client_of error_is int_option is_readable listening_socket port_of read_to_eof
    recording settle
);
use Local::Test qw(exception fd_count tcp_pair wait_for);

use Linux::Event::IO::Sock::Listener;
use Linux::Event::Loop;

my $LISTENER = 'Linux::Event::IO::Sock::Listener';
my $loop     = Linux::Event::Loop->new;
my $server   = listening_socket;
my @target   = (loop => $loop, host => '127.0.0.1', port => port_of($server));

# The hook is whatever the Stream's data says.
package Hooked {
    use parent -norequire, 'Linux::Event::IO::Sock::Stream';
    sub socket_options   ($class)            { return (tcp_nodelay => 1) }
    sub configure_socket ($self, @arguments) { $self->data->($self, @arguments) }
    sub on_data          ($self, $bytes)     { }
}

my @calls;

sub observe ($stream, $fh, $role, $address) {
    my $nodelay = int_option($fh, IPPROTO_TCP, TCP_NODELAY);
    push @calls, [refaddr $stream, $role, $address->host, $address->port, $nodelay];
    setsockopt $fh, IPPROTO_TCP, TCP_KEEPCNT, 5 or die "setsockopt: $!";
}

sub hook_ran ($stream, $role, $port) {
    local $Test::Builder::Level = $Test::Builder::Level + 1;
    is_deeply [splice @calls], [[refaddr $stream, $role, '127.0.0.1', $port, 1]],
        'once, with the object, the role and the address, after the options';
    is $stream->keepalive_count, 5, 'what it set holds';
    $stream->close;
}

sub listener_with ($hook, @options) {
    return $LISTENER->new(
        loop   => $loop,
        host   => '127.0.0.1',
        port   => 0,
        stream => { class => 'Hooked', data => $hook },
        @options
    );
}

subtest 'on connect' => sub {
    my $stream = Hooked->connect(@target, data => \&observe);
    wait_for $loop, sub { $stream->state ne 'connecting' };
    hook_ran $stream, 'connect', port_of($server);
};

subtest 'on adoption' => sub {
    my ($near, $far) = tcp_pair;
    hook_ran(Hooked->new(fh => $near, data => \&observe), 'adopted', $far->sockport);
};

subtest 'on accept' => sub {
    my $listener = listener_with(\&observe);
    my $client   = client_of $listener;
    wait_for $loop, sub { $listener->accepted };
    hook_ran $listener->connections, 'accepted', port_of($client);
    $listener->close;
};

subtest 'it runs after bind_device, and before the local bind and connect' => sub {
    plan skip_all => 'SO_BINDTODEVICE is not permitted' if !can_bind_device;
    my %seen;
    my $hook = sub ($stream, $fh, @) {
        %seen = (
            device    => unpack('Z*', getsockopt $fh, SOL_SOCKET, 25),
            address   => Linux::Event::Address->new(getsockname $fh)->host,
            connected => getpeername($fh) ? 1 : 0,
        );
    };
    my $stream = Hooked->connect(@target, data => $hook, bind_device => 'lo', local_host => '127.0.0.5');
    wait_for $loop, sub { $stream->state ne 'connecting' };
    is_deeply \%seen, { device => 'lo', address => '0.0.0.0', connected => 0 }, 'what the hook saw';
    is $stream->close->local->host, '127.0.0.5', 'the bind came afterwards';
};

subtest 'an exception becomes an Error' => sub {
    my $hook  = sub (@) { die "no room \n\n" };
    my @error = ('socket_configuration/configure_socket', message => 'no room');

    my ($events, %callbacks) = recording;
    my $stream = Hooked->connect(@target, data => $hook, %callbacks);
    is_deeply $events, [], 'connect does not deliver it';
    wait_for $loop, sub { $stream->is_closed };
    is_deeply $events, [qw(error close)], 'the Loop does';
    error_is $stream->last_error, @error;

    my ($near, $far) = tcp_pair;
    error_is exception(sub { Hooked->new(fh => $near, data => $hook) }), @error;

    my $listener = listener_with($hook, on_error => sub (@) { });
    is read_to_eof($loop, client_of($listener)), '', 'an accepted connection is closed';
    error_is $listener->last_error, @error;
    is $listener->state, 'listening', 'the Listener goes on';
    $listener->close;
};

subtest 'the hook may close the connecting Stream' => sub {
    my $quiet       = listening_socket;
    my $descriptors = fd_count;
    my ($events, %callbacks) = recording;
    my $stream = Hooked->connect(
        @target,
        port => port_of($quiet),
        data => sub ($self, @) { $self->close },
        %callbacks
    );
    wait_for $loop, sub { $stream->is_closed };
    settle $loop;
    is_deeply $events, ['close'], 'only on_close runs';
    ok !is_readable($quiet), 'nothing connects';
    is fd_count, $descriptors, 'no descriptor is left';
};

done_testing;

use v5.36;

use Errno  qw(EINVAL);
use POSIX  qw(strerror);
use Socket qw(IPPROTO_TCP SOL_SOCKET SO_KEEPALIVE SO_RCVBUF SO_SNDBUF);
use Socket qw(TCP_KEEPCNT TCP_KEEPIDLE TCP_KEEPINTVL TCP_NODELAY TCP_USER_TIMEOUT);
use Test::More;

use lib 't/lib';
use Local::Sockets qw(
    client_of error_is int_option listening_socket port_of read_to_eof recording socket_path
    unix_listening_socket
);
use Local::Test qw(exception refused tcp_pair unix_pair wait_for);

use Linux::Event::IO::Sock::Listener;
use Linux::Event::IO::Sock::Stream;
use Linux::Event::Loop;

my $LISTENER = 'Linux::Event::IO::Sock::Listener';
my $STREAM   = 'Linux::Event::IO::Sock::Stream';
my $loop     = Linux::Event::Loop->new;
my $server   = listening_socket;
my @target   = (host    => '127.0.0.1', port => port_of($server));
my @input    = (on_data => sub (@) { });

# The kernel's name for it, a value to set, what the method then reports, and what the kernel holds.
my %OPTION = (
    tcp_nodelay        => [IPPROTO_TCP, TCP_NODELAY,      1,     1,     1],
    keepalive          => [SOL_SOCKET,  SO_KEEPALIVE,     1,     1,     1],
    keepalive_idle     => [IPPROTO_TCP, TCP_KEEPIDLE,     41,    41,    41],
    keepalive_interval => [IPPROTO_TCP, TCP_KEEPINTVL,    7,     7,     7],
    keepalive_count    => [IPPROTO_TCP, TCP_KEEPCNT,      3,     3,     3],
    tcp_user_timeout   => [IPPROTO_TCP, TCP_USER_TIMEOUT, 12.5,  12.5,  12_500],
    send_buffer        => [SOL_SOCKET,  SO_SNDBUF,        20000, 40000, 40000],
    receive_buffer     => [SOL_SOCKET,  SO_RCVBUF,        30000, 60000, 60000],
);
my @NAMES     = sort keys %OPTION;
my @TCP_ONLY  = grep { !/buffer/ } @NAMES;
my %SETTINGS  = map  { $_ => $OPTION{$_}[2] } @NAMES;
my %IN_KERNEL = map  { $_ => $OPTION{$_}[4] } @NAMES;

sub in_kernel ($socket, @names) {
    return { map { $_ => int_option($socket, $OPTION{$_}->@[0, 1]) } @names };
}

# Each returns an unattached or paused Stream, so that its peer can go away unnoticed.
sub adopted   ($class, @options) { return $class->new(fh => (tcp_pair)[0], @input, @options) }
sub over_unix (@options)         { return $STREAM->new(fh => (unix_pair)[0], @input, @options) }

sub connected ($class, @options) {
    my $stream = $class->connect(loop => $loop, @target, @input, @options)->pause_read;
    wait_for $loop, sub { $stream->state ne 'connecting' };
    return $stream;
}

sub accepted ($class) {
    my $listener =
        $LISTENER->new(loop => $loop, host => '127.0.0.1', port => 0, stream => { class => $class, @input });
    my $client = client_of $listener;
    wait_for $loop, sub { $listener->accepted };
    my ($stream) = $listener->connections;
    $listener->close;
    return $stream->pause_read;
}

# Makes a class whose socket_options returns this list.
sub class_with (@policy) {
    state $count = 0;
    my $class = 'Policy' . ++$count;
    no strict 'refs';    ## no critic (ProhibitNoStrict)
    @{"${class}::ISA"}            = ($STREAM);
    *{"${class}::socket_options"} = sub ($class) { return @policy };
    return $class;
}

subtest 'an option that nobody names is left alone' => sub {
    my $untouched = in_kernel((tcp_pair)[0], @TCP_ONLY);
    my %defaults  = (%$untouched, tcp_nodelay => 1);
    is_deeply in_kernel($_->fh, @TCP_ONLY), \%defaults, 'but for tcp_nodelay'
        for connected($STREAM), adopted($STREAM);
    is_deeply in_kernel(accepted($STREAM)->fh, @TCP_ONLY),
        { %defaults, keepalive => 1, keepalive_idle => 60, keepalive_interval => 10, keepalive_count => 6 },
        'and keepalive, on an accepted socket';
};

subtest 'constructor options reach the kernel' => sub {
    is_deeply in_kernel($_->fh, @NAMES), \%IN_KERNEL, 'all eight'
        for connected($STREAM, %SETTINGS), adopted($STREAM, %SETTINGS);
};

subtest 'class policy covers connected, adopted and accepted sockets' => sub {
    for my $class (class_with(%SETTINGS), class_with({%SETTINGS})) {
        is_deeply in_kernel($_->fh, @NAMES), \%IN_KERNEL, 'all eight'
            for connected($class), adopted($class), accepted($class);
    }
};

my @asked;

package Parent {
    use parent -norequire, 'Linux::Event::IO::Sock::Stream';
    sub socket_options ($class) { push @asked, $class; return (keepalive_count => 4) }
}

package Child { use parent -norequire, 'Parent' }

subtest 'policy is inherited, and asked for once per class' => sub {
    is $_->keepalive_count, 4, 'it applies'
        for adopted('Child'), connected('Child'), accepted('Child'), adopted('Parent');
    is_deeply \@asked, [qw(Child Parent)], 'each class was asked on first use';
};

subtest 'the constructor wins key by key, and undef cancels' => sub {
    my $class   = class_with(tcp_nodelay => 1, keepalive => 1, keepalive_count => 4);
    my @options = (keepalive => undef, keepalive_count => 6);
    for my $stream (connected($class, @options), adopted($class, @options)) {
        is_deeply [map { $stream->$_ } qw(tcp_nodelay keepalive keepalive_count)], [1, 0, 6], 'merged';
    }
    is adopted($class)->keepalive, 1, 'the policy itself is unchanged';
};

subtest 'live methods set and read' => sub {
    my $stream = connected($STREAM);
    for my $name (@NAMES) {
        my (undef, undef, $value, $reported) = $OPTION{$name}->@*;
        is $stream->$name($value), $reported, "$name returns what the kernel reports";
        is $stream->$name,         $reported, 'and reads it';
    }
    is_deeply in_kernel($stream->fh, @NAMES), \%IN_KERNEL, 'the kernel agrees';
    is $stream->$_(0), 0, "$_ turns off" for qw(tcp_nodelay keepalive tcp_user_timeout);

    setsockopt $stream->fh, IPPROTO_TCP, TCP_KEEPCNT, 8;
    is $stream->keepalive_count, 8, 'a read asks the kernel each time';
};

subtest 'tcp_user_timeout rounds up to milliseconds' => sub {
    my $stream = adopted($STREAM);
    is $stream->tcp_user_timeout($_->[0]), $_->[1], "$_->[0] becomes $_->[1]"
        for [0.0001, 0.001], [1.0011, 1.002], [0.25, 0.25], [2.007, 2.007], [4.001, 4.001];
};

subtest 'bad values are refused everywhere' => sub {
    my @positive = grep { /keepalive_|buffer/ } @NAMES;
    my @bad = map { [tcp_user_timeout => $_, qr/tcp_user_timeout/] } -1, 'NaN', 'Inf', 'soon', 4294967.296;
    for my $name (qw(tcp_nodelay keepalive)) {
        push @bad, map { [$name, $_, "$name must be zero or one"] } 2, ' ', 'yes';
    }
    for my $name (@positive) {
        push @bad, map { [$name, $_, "$name must be a positive integer"] } 0, -1, 1.5;
        push @bad, [$name, 2147483648, 'at most 2147483647'];
    }

    my $live = adopted($STREAM);
    for my $case (@bad) {
        my ($name, $value, $phrase) = @$case;
        refused sub { $STREAM->connect(@target, @input, $name => $value) }, $phrase,
            "connect: $name '$value'";
        refused sub { adopted($STREAM, $name => $value) },    $phrase, "new: $name '$value'";
        refused sub { adopted(class_with($name => $value)) }, $phrase, "policy: $name '$value'";
        refused sub { $live->$name($value) },                 $phrase, "method: $name '$value'";
    }
    refused sub { $live->keepalive(undef) },                  'keepalive must be zero or one';
    refused sub { adopted(class_with(bind_device => 'lo')) }, 'unknown options';
    refused sub { adopted(class_with('keepalive')) },         'odd option list';
};

subtest 'live methods need an established socket and at most one argument' => sub {
    my $connecting = $STREAM->connect(loop => $loop, @target, @input);
    my ($open, $closed) = (adopted($STREAM), adopted($STREAM)->close);
    for my $name (@NAMES) {
        refused sub { $connecting->$name }, 'not established';
        refused sub { $closed->$name(1) },  'not established';
        refused sub { $open->$name(1, 1) }, 'zero or one argument';
    }
    $connecting->close;
};

subtest 'a value that the kernel rejects is an Error' => sub {
    my @error = (
        'socket_configuration/setsockopt',
        option  => 'keepalive_count',
        errno   => EINVAL,
        message => strerror(EINVAL)
    );
    error_is connected($STREAM, keepalive_count => 1000)->last_error,      @error;
    error_is exception(sub { adopted($STREAM, keepalive_count => 1000) }), @error;

    my $stream = connected($STREAM);
    error_is exception(sub { $stream->keepalive_count(1000) }), @error;
    is $stream->state, 'active', 'a live failure leaves the Stream open';
};

subtest 'a Unix socket takes only the buffer sizes' => sub {
    my $stream = over_unix(send_buffer => 20000);
    is $stream->send_buffer,           40000, 'send_buffer';
    is $stream->receive_buffer(30000), 60000, 'receive_buffer';

    my @tcp_only = (errno => undef, message => qr/valid only for TCP sockets/);
    for my $name (@TCP_ONLY) {
        error_is exception(sub { over_unix($name => 1) }), 'socket_configuration/setsockopt',
            option => $name,
            @tcp_only;
        error_is exception(sub { $stream->$name(1) }), 'socket_configuration/setsockopt',
            option => $name,
            @tcp_only;
        error_is exception(sub { $stream->$name }), 'socket_configuration/getsockopt',
            option => $name,
            @tcp_only;
    }
    ok !$stream->is_closed, 'the Stream stays open';

    my $path        = socket_path;
    my $unix_server = unix_listening_socket $path;
    my $connecting  = $STREAM->connect(loop => $loop, unix => $path, tcp_nodelay => 1, @input);
    wait_for $loop, sub { $connecting->is_closed };
    error_is $connecting->last_error, 'socket_configuration/setsockopt', option => 'tcp_nodelay', @tcp_only;
};

subtest 'for an accepted socket the Error goes to the Listener' => sub {
    my ($events, %callbacks) = recording;
    my @errors;
    my $listener = $LISTENER->new(
        loop      => $loop,
        host      => '127.0.0.1',
        port      => 0,
        stream    => { class => class_with(keepalive_count => 1000), %callbacks },
        on_accept => sub (@) { push @$events, 'accept' },
        on_error  => sub ($listener, $error) { push @errors, $error },
    );
    is read_to_eof($loop, client_of($listener)), '', 'the connection is closed';
    is scalar @errors,                           1,  'one report';
    error_is $errors[0], 'socket_configuration/setsockopt', option => 'keepalive_count', errno => EINVAL;
    is_deeply $events, [], 'neither on_accept nor a Stream callback runs';
};

done_testing;

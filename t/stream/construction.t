#!perl
use v5.36;

use lib 't/lib';
use Test::More;

use Fcntl qw(F_GETFD F_GETFL F_SETFD FD_CLOEXEC O_NONBLOCK);
use IO::Socket::INET;
use Socket qw(AF_UNIX SOCK_DGRAM);

use Linux::Event::Address;
use Local::Subjects qw(LINES each_subject pipe_pair subject);
use Local::Test     qw(refused unix_pair);

my @CALLBACKS = map { "on_$_" } qw(data message messages drain eof error close ready transport_ready);
my $ignore    = sub (@) { };

each_subject 'the class works without a subclass' => sub ($subject) {
    my $input = '';
    my ($near, $far) =
        $subject->start(class => $subject->base, on_data => sub ($, $bytes) { $input .= $bytes });
    is ref $near, $subject->base, 'class';
    $far->send('ping');
    $far->turn_until(sub { length $input >= 4 });
    is $input, 'ping', 'reads';
    $near->write('pong');
    is $far->expect(4), 'pong', 'writes';
    ok !$subject->base->can($_), "it defines no $_" for @CALLBACKS, 'stream_tuning';
};

each_subject 'an object is attached once, by loop or by add' => sub ($subject) {
    my $far  = $subject->far;
    my $near = $far->construct($subject->class, loop => $far->loop);
    is $near->state, 'active',   'loop attaches';
    is $near->loop,  $far->loop, 'to that Loop';
    refused sub { $far->loop->add($near) },              'is not unattached';
    refused sub { Linux::Event::Loop->new->add($near) }, 'is not unattached';

    ($near, $far) = $subject->make;
    is $near->state,           'unattached', 'without loop';
    is $far->loop->add($near), $near,        'add returns the object';
    is $near->state,           'active',     'and attaches it';

    ($near, $far) = $subject->make;
    $near->close;
    refused sub { $far->loop->add($near) }, 'is not unattached';
};

each_subject 'handles stay blocking, become close-on-exec, and are not duplicated' => sub ($subject) {
    my $far = $subject->far;
    fcntl $_, F_SETFD, 0 or die "F_SETFD: $!" for $far->near_read, $far->near_write;
    my $near = $far->construct($subject->class);
    for my $handle ($far->near_read, $far->near_write) {
        ok !(fcntl($handle, F_GETFL, 0) & O_NONBLOCK), 'blocking';
        ok fcntl($handle, F_GETFD, 0) & FD_CLOEXEC,    'close-on-exec';
    }
    is $near->read_fd,  fileno $far->near_read,  'the same read descriptor';
    is $near->write_fd, fileno $far->near_write, 'the same write descriptor';
    $near->close;
    is $far->near_handles, 'closed', "close closes the caller's handles";
};

each_subject 'no callback runs in new, and a plain object gets no ready callback' => ['plain'] =>
    sub ($subject) {
    my $far = $subject->far;
    $far->send('early');
    my $near = $far->construct(
        $subject->class,
        loop               => $far->loop,
        on_ready           => sub ($self) { $self->note('ready') },
        on_transport_ready => sub ($self) { $self->note('transport_ready') },
    );
    is $near->events, '', 'nothing during new';
    $far->await_event('data');
    $far->settle;
    is $near->events, 'data(early)', 'only the input afterwards';
    };

each_subject 'a bad option is refused and leaves the handles open' => sub ($subject) {
    my $class = $subject->class;
    my $far   = $subject->far;
    my @rows  = (
        [[loop             => 'main'],          'loop must be an object'],
        [[loop             => {}],              'loop must be an object'],
        [[deadline         => 5],               'deadline must be a hash reference'],
        [[deadline         => [after => 5]],    'deadline must be a hash reference'],
        [[deadline         => { after => 5 }],  'operation must be a non-empty string'],
        [[zebra            => 1, apple => 2],   'unknown options: apple, zebra'],
        [[high_watermark   => 1],               'unknown options: high_watermark'],
        [[write_coalescing => 'off'],           'unknown options: write_coalescing'],
        [[tuning           => { colour => 1 }], 'unknown options: colour'],
        [[idle_timeout     => -1],              'idle_timeout must be a non-negative number of seconds'],
        [[read_timeout     => 'soon'],          'read_timeout must be a non-negative number of seconds'],
        [[write_timeout    => 2_147_483_648],   'exceeds the supported timer range'],
        $subject->kind eq 'tty' ? () : [[owns_handles => 1], 'unknown options: owns_handles'],
        $subject->has('socket') ? () : [[peer         => 1], 'unknown options: peer'],
    );
    for my $name (grep { !/message/ } @CALLBACKS) {
        push @rows, map { [[$name => $_], "$name must be a coderef"] } undef, 'name', {};
    }
    refused sub { $far->construct($class, @{ $_->[0] }) }, $_->[1] for @rows;

    my $framed = $subject->class(LINES);
    refused sub { $far->construct($framed, on_message => undef) }, 'on_message must be a coderef';
    my $batching = $subject->class(LINES, tuning => { message_batch_size => 2 });
    refused sub { $far->construct($batching, on_messages => 1) }, 'on_messages must be a coderef';

    is $far->near_handles, 'open', 'the handles are open';
    my $near = $far->construct($class);
    refused sub { $near->new($far->near_options) }, 'must be called as a class method';
};

each_subject 'callbacks must suit the class' => sub ($subject) {
    my @batching = (LINES, tuning => { message_batch_size => 2 });
    my $raw      = $subject->class;
    my @rows     = (
        [[methods => { on_message => $ignore }],     [], 'does not declare a framer'],
        [[methods => { on_messages => $ignore }],    [], 'does not declare a framer'],
        [[LINES, methods => { on_data => $ignore }], [], 'cannot define on_data'],
        [[],          [on_message => $ignore],  'on_message requires a framed ordered-byte class'],
        [[],          [on_messages => $ignore], 'on_messages requires a framed ordered-byte class'],
        [[LINES],     [on_data => $ignore],     'on_data requires a raw ordered-byte class'],
        [[LINES],     [on_messages => $ignore], 'on_messages requires message_batch_size'],
        [[@batching], [on_message => $ignore],  'on_message cannot be combined with message_batch_size'],
    );
    for my $row (@rows) {
        my ($spec, $options, $phrase) = @$row;
        refused sub { $subject->make(@$spec, @$options) }, $phrase;
    }
    my $heir = Local::Recorder::subclass($raw, LINES);
    refused sub { $subject->make(class => $heir) }, 'cannot define on_data', 'nor may on_data be inherited';
};

each_subject 'a missing input callback is refused, and closes the handles quietly' => sub ($subject) {
    my @rows = (
        ['requires on_data',    methods => { on_data => undef }],
        ['requires on_message', LINES, methods => { on_message => undef }],
        [
            'requires on_message', LINES,
            methods => { on_messages        => undef },
            tuning  => { message_batch_size => 2 }
        ],
    );
    for my $row (@rows) {
        my ($phrase, @spec)   = @$row;
        my ($far,    $closes) = ($subject->far, 0);
        refused sub {
            $far->construct($subject->class(@spec), on_close => sub ($) { $closes++ });
        }, $phrase;
        is $far->near_handles, 'closed', 'the handles are closed';
        is $closes,            0,        'without on_close';
    }
};

each_subject 'Pipe and TTY refuse what is not theirs' => ['!socket'] => sub ($subject) {
    my ($class, $far) = ($subject->class, $subject->far);
    my $handle = $far->near_read;
    my $wrong  = $subject->kind eq 'tty' ? 'is not a TTY or PTY' : 'is not a pipe or FIFO';
    my ($socket, $peer) = unix_pair();
    open my $null, '+<', '/dev/null' or die "/dev/null: $!";

    refused sub { $class->new }, 'at least one of fh, read_fh, or write_fh is required';
    refused sub { $class->new(fh => $handle, $_ => $handle) },
        'fh cannot be combined with read_fh or write_fh'
        for qw(read_fh write_fh);
    for my $option (qw(fh read_fh write_fh)) {
        refused sub { $class->new($option => $_) }, "$option $wrong" for $socket, $null;
    }
    refused sub { $class->new(read_fh => $handle, write_fh => $socket) }, "write_fh $wrong";
    refused sub { $far->construct($subject->class(methods => { $_ => $ignore })) },
        'is not a Linux::Event stream-socket class'
        for qw(socket_options configure_socket);
    refused sub { $class->connect(host => '127.0.0.1', port => 1) },
        'available only on Linux::Event::IO::Sock::Stream';
    ok !$class->can('sendfile'), 'there is no sendfile';
    is scalar(grep { defined fileno $_ } $handle, $socket, $null), 3, 'the handles are open';
};

subtest 'Stream takes only a connected stream socket' => sub {
    my $class = subject('Unix socket')->class;
    my ($socket, $peer)        = unix_pair();
    my ($read_end, $write_end) = pipe_pair();
    my ($closed) = unix_pair();
    close $closed;
    socketpair my $datagram, my $datagram_peer, AF_UNIX, SOCK_DGRAM, 0 or die "socketpair: $!";
    my $listening = IO::Socket::INET->new(LocalAddr => '127.0.0.1', Listen => 1) or die "listen: $@";

    refused sub { $class->new(@$_) }, 'requires fh' for [], [fh => undef], [fh => $closed];
    refused sub { $class->new(fh => $socket, $_ => $socket) }, 'does not accept read_fh or write_fh'
        for qw(read_fh write_fh);
    refused sub { $class->new(fh => $read_end) },  'fh is not a socket';
    refused sub { $class->new(fh => $datagram) },  'fh is not a SOCK_STREAM socket';
    refused sub { $class->new(fh => $listening) }, 'fh is not a connected SOCK_STREAM socket';
    is scalar(grep { defined fileno $_ } $socket, $read_end, $datagram, $listening), 4,
        'the handles are open';

    my $address = Linux::Event::Address->new(getsockname $listening);
    is $class->new(fh => $socket, peer => $address)->peer, $address, 'peer replaces what the kernel says';
};

done_testing;

use v5.36;

use Test::More;

use lib 't/lib';
use Local::Sockets qw(bound_socket dial listening_socket port_of socket_path unix_listening_socket);
use Local::Test    qw(fd_count refused unix_pair);

use Linux::Event::IO::Sock::Listener;

my $LISTENER = 'Linux::Event::IO::Sock::Listener';
my $path     = socket_path;
my $socket   = listening_socket;
my $input    = sub (@) { };

my %SOURCE = (tcp => [host => '127.0.0.1', port => 0], unix => [unix => $path], adopted => [fh => $socket]);
my @tcp    = $SOURCE{tcp}->@*;
my @unix   = $SOURCE{unix}->@*;

package Framed {
    use parent -norequire, 'Linux::Event::IO::Sock::Stream';
    use Linux::Event::Framer 'Line';
}

package BadPolicy {
    use parent -norequire, 'Linux::Event::IO::Sock::Stream';
    sub socket_options ($class) { return (keepalive => 2) }
}

sub all_refused (@refusals) {
    local $Test::Builder::Level = $Test::Builder::Level + 1;
    my $descriptors = fd_count;
    for my $refusal (@refusals) {
        my ($phrase, @options) = @$refusal;
        refused sub { $LISTENER->new(stream => { on_data => $input }, @options) }, $phrase;
    }
    is fd_count, $descriptors, 'no descriptor is left behind';
    ok !-e $path,              'nor a path';
    ok defined fileno $socket, 'the caller keeps its handle';
}

subtest 'sources' => sub {
    pipe my $pipe, my $pipe_writer or die "pipe: $!";
    all_refused(
        ['exactly one socket source'],
        ['exactly one socket source',  @tcp,  @unix],
        ['exactly one socket source',  @tcp,  fh => $socket],
        ['exactly one socket source',  @unix, fh => $socket],
        ['host is required',           port => 0],
        [qr/\bport\b/,                 host => '127.0.0.1'],
        [qr/\bhost\b/,                 @tcp, host => ''],
        ['without NUL bytes',          @tcp, host => "127.0.0.1\0"],
        ['port must be at most 65535', @tcp, port => 65536],
        (map { ['port must be an integer', @tcp, port => $_] } 'http', -1, 1.5),
        [qr/\bunix\b/,        unix => ''],
        ['without NUL bytes', unix => "in\0side"],
        (map { ['must be a filehandle',   fh => $_] } 'text',                       {}),
        (map { ['not a listening socket', fh => $_] } bound_socket, (unix_pair)[0], $pipe),
        ['valid only for TCP listeners', fh => unix_listening_socket(socket_path), bind_device => 'lo'],
    );
};

subtest 'an option for another source, even at its default' => sub {
    my %suits = (
        backlog         => [4096,    qw(tcp unix)],
        reuseaddr       => [1,       'tcp'],
        reuseport       => [0,       'tcp'],
        v6only          => [0,       'tcp'],
        bind_device     => ['lo',    qw(tcp adopted)],
        unlink          => [0,       'unix'],
        unlink_on_close => [1,       'unix'],
        permissions     => [oct 600, 'unix'],
        owns_socket     => [0,       'adopted'],
    );
    my @refusals;
    for my $name (sort keys %suits) {
        my ($value, @sources) = $suits{$name}->@*;
        my %others = %SOURCE;
        delete @others{@sources};
        push @refusals,
            map { ["options not valid for this socket source: $name", @$_, $name => $value] }
            @others{ sort keys %others };
    }
    all_refused(@refusals);
};

subtest 'values' => sub {
    all_refused(
        (map { ["$_ must be zero or one", @tcp,  $_ => 2] } qw(reuseaddr reuseport v6only edge_triggered)),
        (map { ["$_ must be zero or one", @unix, $_ => 'yes'] } qw(unlink unlink_on_close)),
        ['owns_socket must be zero or one',        fh => $socket, owns_socket => 'no'],
        ['backlog must be at least 1',             @unix, backlog             => 0],
        ['backlog must be an integer',             @unix, backlog             => 'many'],
        ['max_accept_per_tick must be an integer', @unix, max_accept_per_tick => -1],
        ['permissions must be at most 4095',       @unix, permissions         => oct 10000],
        ['permissions must be an integer',         @unix, permissions         => 'rw'],
        ['requires max_accept_per_tick => 0',      @unix, edge_triggered      => 1],
        ['non-empty interface name',               @tcp,  bind_device         => ''],
        (map { [qr/retry_after must be/, @unix, retry_after => $_] } -1, 'soon', 'NaN'),
        (map { ["$_ must be a coderef",  @unix, $_          => 'name'] } qw(on_accept on_error)),
        ['loop must be an object', @unix, loop => 'Loop'],
        ['unknown options: apple, zebra', @unix, zebra => 1, apple => 1],
        (
            map { ["unknown options: $_", @unix, $_ => $input] }
                qw(data stream_class on_data on_close tcp_nodelay)
        ),
    );
    my $listener = $LISTENER->new(@tcp, stream => { on_data => $input });
    refused sub { $listener->new(@tcp, stream => { on_data => $input }) }, 'class method';
};

subtest 'the recipe' => sub {
    my @raw     = (on_data => $input);
    my @recipes = (
        (map { ['stream class must name', @raw, class => $_] } 'Not::Loaded', 'Test::More', '', {}),
        (map { ["unknown options: $_",    @raw, $_    => 1] } qw(loop idle_timeout on_accept)),
        ['tuning must be a hash reference',         @raw, tuning => []],
        ['unknown options: colour',                 @raw, tuning => { colour             => 1 }],
        ['read_size must be a positive integer',    @raw, tuning => { read_size          => 0 }],
        ['low_watermark must be <= high_watermark', @raw, tuning => { high_watermark     => 1 }],
        ['available only to framed',                @raw, tuning => { message_batch_size => 2 }],
        [qr/\btls\b/,                               @raw, tls    => 1],
        ['keepalive must be zero or one',           @raw, class  => 'BadPolicy'],
        (
            map { ["$_ must be a coderef", @raw, $_ => 1] }
                qw(on_data on_ready on_transport_ready on_drain on_eof on_error on_close)
        ),
        ['requires on_data'],
        ['requires on_message or on_messages', class => 'Framed'],
        ['requires a framed', @raw, on_message => $input],
        ['requires a raw',    @raw, on_message => $input, class => 'Framed'],
    );
    all_refused(
        (map { ['stream must be a hash reference', @unix, stream => $_] } 'Framed', []),
        (map { [$_->[0],                           @unix, stream => { $_->@[1 .. $#$_] }] } @recipes),
    );
    refused sub { $LISTENER->new(@unix) }, qr/stream must be a hash reference|requires on_data/;
};

subtest 'the recipe is checked before any socket is made' => sub {
    refused sub { $LISTENER->new(@tcp, port => port_of($socket), stream => {}) }, 'requires on_data';

    my $live_path = socket_path;
    my $live      = unix_listening_socket $live_path;
    refused sub { $LISTENER->new(unix => $live_path, unlink => 1, stream => {}) }, 'requires on_data';
    ok dial($live_path), 'the path that it would have replaced still works';
};

done_testing;

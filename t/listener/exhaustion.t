use v5.36;

use Errno qw(EMFILE);
use POSIX qw(strerror);
use Test::More;

use lib 't/lib';
use Local::Sockets qw(
    client_of error_is listening_socket now port_of read_bytes recording settle socket_path
);
use Local::Test qw(exception loop_sleeps wait_for);

use Local::Resolver;
use Linux::Event::IO::Sock::Listener;
use Linux::Event::IO::Sock::Stream;
use Linux::Event::Loop;

my $LISTENER = 'Linux::Event::IO::Sock::Listener';
my $STREAM   = 'Linux::Event::IO::Sock::Stream';

# Core Perl cannot lower its own limit, so a shell does it and starts this file again.
if (!@ARGV) {
    my @perl = ($^X, map { "-I$_" } grep { !ref } @INC);
    exec 'sh', '-c', 'ulimit -n 64 && exec "$@"', 'sh', @perl, $0, 'limited' or die "exec: $!";
}

my @echo = (stream => { on_data => sub ($stream, $bytes) { $stream->write($bytes) } });
my @tcp  = (host   => '127.0.0.1', port => 0);

# Takes every free descriptor, until the result is dropped.
sub hoard () {
    my @handles;
    while (open my $handle, '<', '/dev/null') { push @handles, $handle }
    die "open: $!" if $! != EMFILE;
    return \@handles;
}

sub echoes ($loop, $client, $name) {
    local $Test::Builder::Level = $Test::Builder::Level + 1;
    syswrite $client, 'ping';
    is read_bytes($loop, $client, 4), 'ping', $name;
}

for my $mode ([level => ()], [edge => (max_accept_per_tick => 0, edge_triggered => 1)]) {
    my ($name, @options) = @$mode;
    subtest "the Listener pauses, reports once, and loses no client ($name-triggered)" => sub {
        my $loop = Linux::Event::Loop->new;
        my @states;
        my $listener = $LISTENER->new(
            loop => $loop,
            @tcp, @echo, @options,
            retry_after => 0,
            on_error    => sub ($self, $error) { push @states, $self->state }
        );
        my $early = client_of $listener;
        echoes $loop, $early, 'one client is in';

        my @waiting = map { client_of $listener } 1 .. 3;
        my $hoard   = hoard;
        wait_for $loop, sub { @states };
        loop_sleeps $loop;
        echoes $loop, $early, 'the open connection carries on';

        undef $hoard;
        settle $loop;
        is_deeply \@states, ['paused'], 'one report, made when already paused';
        error_is $listener->last_error, 'resource/accept',
            errno   => EMFILE,
            message => strerror(EMFILE),
            fatal   => 0,
            host    => '127.0.0.1',
            port    => $listener->port;
        is $listener->accepted, 1, 'it stays paused though descriptors are free';

        $listener->resume;
        echoes $loop, $_, 'a waiting client is served after resume' for @waiting;
    };
}

subtest 'by default the Listener warns once, tries again, and loses no client' => sub {
    my @warnings;
    local $SIG{__WARN__} = sub ($warning) { push @warnings, $warning };
    my $loop     = Linux::Event::Loop->new;
    my $listener = $LISTENER->new(loop => $loop, @tcp, @echo);
    my $client   = client_of $listener;
    my $hoard    = hoard;
    wait_for $loop, sub { @warnings };
    loop_sleeps $loop;
    undef $hoard;
    echoes $loop, $client, 'the client is served without a resume';
    is scalar @warnings, 1, 'repeated failures give one warning';
    like $warnings[0], qr/\Alistener paused: .*errno=24/, 'which says why';
};

subtest 'with retry_after it warns, and resumes by itself' => sub {
    my @warnings;
    local $SIG{__WARN__} = sub ($warning) { push @warnings, $warning };
    my $loop     = Linux::Event::Loop->new;
    my $tries    = 0;
    my $count    = sub ($self, $error) { $tries++; $self->on_error($error) };
    my $listener = $LISTENER->new(loop => $loop, @tcp, @echo, retry_after => 0.1, on_error => $count);
    my @waiting  = map { client_of $listener } 1 .. 3;

    my $hoard   = hoard;
    my $started = now;
    wait_for $loop, sub { $tries >= 3 };
    cmp_ok now() - $started, '>=', 0.2, 'it tries again while the shortage lasts, and waits between tries';
    loop_sleeps $loop;
    undef $hoard;

    like $warnings[0], qr/\Q${\ strerror(EMFILE) }/, 'the warning names the cause';
    echoes $loop, $_, 'a waiting client is served' for @waiting;
    is $listener->state, 'listening', 'listening again';
};

subtest 'retry_after excuses no other error' => sub {
    my $loop = Linux::Event::Loop->new;
    my $listener =
        $LISTENER->new(loop => $loop, @tcp, @echo, retry_after => 0.01, on_accept => sub (@) { die "no\n" });
    my $client = client_of $listener;
    like exception(sub {
        wait_for $loop, sub { $listener->accepted }
        }),
        qr/\Alistener failed/, 'the default still dies';
};

for my $case ([close => 'closed'], [pause => 'paused']) {
    my ($method, $state) = @$case;
    subtest "a retry does not undo a later $method" => sub {
        my $loop     = Linux::Event::Loop->new;
        my $on_error = sub ($self, $error) { $self->resume->$method };
        my $listener = $LISTENER->new(loop => $loop, @tcp, @echo, retry_after => 0.01, on_error => $on_error);
        my $client   = client_of $listener;
        my $hoard    = hoard;
        wait_for $loop, sub { $listener->last_error };
        undef $hoard;
        $loop->run_for(0.05);
        is_deeply [$listener->state, $listener->accepted], [$state, 0], "still $state";
    };
}

subtest 'a new Listener throws' => sub {
    my $path   = socket_path;
    my $hoard  = hoard;
    my @errors = map {
        exception sub { $LISTENER->new(@$_, @echo) }
    } \@tcp, [unix => $path];
    undef $hoard;
    error_is $errors[0], 'setup/socket', errno => EMFILE, fatal => 1, host => '127.0.0.1';
    error_is $errors[1], 'setup/socket', errno => EMFILE, fatal => 1, path => $path;
    ok !-e $path, 'no path is left';
};

for my $host ('127.0.0.1', 'server.test') {
    subtest "a connect to $host fails through on_error" => sub {
        Local::Resolver::script('server.test', addresses => ['127.0.0.1']);
        my $loop   = Linux::Event::Loop->new;
        my $server = listening_socket;
        my @target = (host => $host, port => port_of($server));
        my ($events, %callbacks) = recording;

        my $hoard  = hoard;
        my $stream = $STREAM->connect(loop => $loop, @target, %callbacks);
        wait_for $loop, sub { $stream->is_closed };
        undef $hoard;
        is_deeply $events, [qw(error close)], 'from the Loop';
        is $stream->last_error->errno, EMFILE, 'with the cause';
        error_is $stream->last_error, 'socket/socket', @target, attempts => 1 if $host eq '127.0.0.1';
    };
}

done_testing;

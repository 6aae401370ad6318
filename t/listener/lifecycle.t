use v5.36;

use Scalar::Util qw(refaddr weaken);
use Test::More;

use lib 't/lib';
use Local::Sockets qw(client_of read_bytes recording settle);
use Local::Test    qw(fd_count loop_sleeps refused wait_for);

use Linux::Event::IO::Sock::Listener;
use Linux::Event::Loop;

my $LISTENER = 'Linux::Event::IO::Sock::Listener';
my $loop     = Linux::Event::Loop->new;
my @echo     = (on_data => sub ($stream, $bytes) { $stream->write($bytes) });

sub listener (@options) { return $LISTENER->new(host => '127.0.0.1', port => 0, stream => {@echo}, @options) }

sub state_is ($listener, $state, @true) {
    local $Test::Builder::Level = $Test::Builder::Level + 1;
    my @seen = ($listener->state, grep { $listener->$_ } qw(is_running is_paused is_terminal));
    is "@seen", join(' ', $state, @true), $state;
}

sub echoes ($client, $name) {
    local $Test::Builder::Level = $Test::Builder::Level + 1;
    syswrite $client, 'ping';
    is read_bytes($loop, $client, 4), 'ping', $name;
}

subtest 'states' => sub {
    my $listener = listener();
    is_deeply [map { $listener->$_ } qw(loop accepted last_error data)], [undef, 0, undef, undef], 'as new';
    state_is $listener,                'unattached';
    state_is $listener->pause->resume, 'unattached';
    state_is $loop->add($listener),    listening => 'is_running';
    is refaddr $listener->loop, refaddr $loop, 'loop';
    state_is $listener->resume,       listening => 'is_running';
    state_is $listener->pause->pause, paused    => qw(is_running is_paused);
    state_is $listener->resume,       listening => 'is_running';
    refused sub { $loop->add($listener) },                   'not unattached';
    refused sub { Linux::Event::Loop->new->add($listener) }, 'not unattached';

    state_is $listener->pause->close,         closed => 'is_terminal';
    state_is $listener->resume->pause->close, closed => 'is_terminal';
    is_deeply [map { $listener->$_ } qw(fh fd loop detach)], [(undef) x 4], 'nothing is left to hand out';
    refused sub { $loop->add($listener) }, 'not unattached';
    ok !$listener->can($_), "there is no $_" for qw(cancel on_close);
};

subtest 'data is a slot of its own' => sub {
    my $listener = listener();
    $listener->data('mine');
    is $listener->data, 'mine', 'set';
    $listener->data(undef);
    is $listener->data, undef, 'cleared';
};

subtest 'while paused, clients wait and the Loop sleeps' => sub {
    my $listener = listener(loop => $loop)->pause;
    my @clients  = map { client_of $listener } 1 .. 3;
    loop_sleeps $loop;
    is $listener->accepted, 0, 'none is accepted';
    $listener->resume;
    echoes $_, 'served after resume' for @clients;
    $_->close for $listener->connections, $listener;
};

subtest 'close frees the socket and the recipe, and accepted Streams go on' => sub {
    my $token    = [];
    my $listener = do {
        my $held = $token;
        my $keep = sub (@) { $held };
        listener(
            loop      => $loop,
            stream    => { @echo, data => $held, on_eof => $keep },
            on_accept => $keep,
            on_error  => $keep
        );
    };
    weaken $token;
    my $client = client_of $listener;
    echoes $client, 'served before';

    my $descriptors = fd_count;
    $listener->close;
    is fd_count, $descriptors - 1, 'the socket is closed';
    ok !$loop->has($listener), 'the Loop lets go';
    echoes $client, 'served afterwards';
    $_->close for $listener->connections;
    is $token, undef, 'the data and callbacks are released';
};

subtest 'detach hands over the socket with its waiting clients' => sub {
    my $listener = listener(loop => $loop);
    my $client   = client_of $listener;
    my $socket   = $listener->detach;
    state_is $listener, detached => 'is_terminal';
    is_deeply [map { $listener->$_ } qw(fh fd loop detach)], [(undef) x 4], 'nothing more to hand out';
    settle $loop;
    is $listener->close->accepted, 0, 'the old Listener accepts nothing';
    undef $listener;

    my $successor = $LISTENER->new(loop => $loop, fh => $socket, stream => {@echo});
    echoes $client, 'a new Listener serves the waiting client';
    $_->close for $successor->connections, $successor;
};

subtest 'the Loop keeps a Listener alive until it closes' => sub {
    weaken(my $listener = listener(loop => $loop));
    echoes client_of($listener), 'it serves with no reference of ours';
    $_->close for $listener->connections;
    $listener->close;
    is $listener, undef, 'freed when closed';
};

subtest 'the end of the Loop closes the Listener and its Streams, without callbacks' => sub {
    my $descriptors = fd_count;
    my ($events, %callbacks) = recording;
    my $brief    = Linux::Event::Loop->new;
    my $listener = listener(loop => $brief, stream => \%callbacks);
    my $client   = client_of $listener;
    wait_for $brief, sub { @$events };
    undef $brief;
    ok $listener->is_terminal, 'terminal';
    is_deeply [$listener->loop, $listener->connections], [undef],   'no Loop and no connections';
    is_deeply $events,                                   ['ready'], 'no callback ran';
    is fd_count, $descriptors + 1, 'only the client is open';
};

subtest 'dropped Loops take their Listeners with them' => sub {
    my $descriptors = fd_count;
    my $survivors   = 0;
    for (1 .. 200) {
        my $brief = Linux::Event::Loop->new;
        weaken(my $listener = listener(loop => $brief));
        undef $brief;
        $survivors++ if $listener;
    }
    is $survivors, 0,            'every Listener is freed';
    is fd_count,   $descriptors, 'and every descriptor';
};

done_testing;

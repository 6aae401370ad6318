use v5.36;

use Test::More;

use lib 't/lib';
use Local::Backends ();
use Local::Test     qw(unix_pair wait_for);

use AnyEvent::HTTP qw(http_get);
use File::Temp     ();
use Future::AsyncAwait;
use IO::Socket::INET;
use Linux::Event::IO::Sock::Dgram;
use Linux::Event::IO::Sock::Listener;
use Linux::Event::Kernel::Event;
use Linux::Event::Kernel::Inotify;
use Linux::Event::Kernel::Process;
use Linux::Event::Kernel::Signal;
use Linux::Event::Kernel::Timer;
use Mojo::UserAgent;
use Net::Async::HTTP;

alarm 300;
AnyEvent::HTTP::set_proxy(undef);
my $loop = Linux::Event::Loop->default;

async sub shout ($word) {
    await Future::IO->sleep(0.001);
    return uc $word;
}

package Request {
    use parent 'Linux::Event::IO::Sock::Stream';
    use Linux::Event::Framer 'Delimiter', "\r\n\r\n";

    sub on_message ($self, $head) { $self->data->($self, $head =~ m{\AGET /(\S+)}) }
}

subtest 'three HTTP clients, an async sub and native resources share one Loop' => sub {
    my (%result, @waiting);

    # Nobody is answered until all have asked, so no client can have blocked the others.
    my $on_request = sub ($stream, $path) {
        push @waiting, [$stream, shout($path)->get];
        return if @waiting < 3;
        $_->[0]->end(
            "HTTP/1.1 200 OK\r\nConnection: close\r\nContent-Length: @{[length $_->[1]]}\r\n\r\n$_->[1]")
            for @waiting;
    };
    my $listener = Linux::Event::IO::Sock::Listener->new(
        loop   => $loop,
        host   => '127.0.0.1',
        port   => 0,
        stream => { class => 'Request', data => $on_request },
    );
    my $url = 'http://127.0.0.1:' . $listener->port;

    my $agent = Mojo::UserAgent->new;
    $agent->get_p("$url/mojo")->then(sub ($transaction) {
        $result{mojo} = $transaction->result->body;
    });
    http_get "$url/anyevent", sub ($body, $) { $result{anyevent} = $body };
    IO::Async::Loop->new->add(my $http = Net::Async::HTTP->new);
    $http->GET("$url/ioasync")->on_done(sub ($response) {
        $result{ioasync} = $response->content;
    })->retain;
    shout('async')->on_done(sub ($word) {
        $result{async} = $word;
    })->retain;

    Linux::Event::Kernel::Timer->new(
        loop     => $loop,
        after    => 0.002,
        on_timer => sub ($) { $result{timer} = 'TIMER' }
    );
    Linux::Event::Kernel::Process->spawn(
        loop      => $loop,
        command   => [$^X, '-e', 'print "PROCESS"'],
        stdout    => 'pipe',
        on_stdout => sub ($process, $bytes) { $process->{output} .= $bytes },
        on_exit   => sub ($process) { $result{process} = $process->{output} },
    );

    wait_for $loop, sub { keys %result == 6 };
    is_deeply \%result, { map { $_ => uc } qw(mojo anyevent ioasync async timer process) }, 'all finish';
    $listener->close;
};

# Each makes a source that soon calls the code once, and returns whatever must stay alive.
my %source = (
    Timer   => sub ($code) { Linux::Event::Kernel::Timer->new(loop => $loop, after => 0, on_timer => $code) },
    defer   => sub ($code) { $loop->defer($code) },
    Process => sub ($code) {
        Linux::Event::Kernel::Process->spawn(loop => $loop, command => ['true'], on_exit => $code);
    },
    watch => sub ($code) {
        my ($near, $far) = unix_pair();
        return $far, $loop->watch(fh => $near, write => sub ($watch) { $code->(); $watch->cancel });
    },
    Stream => sub ($code) {
        my ($near, $far) = unix_pair();
        syswrite $far, 'x';
        return $far, Linux::Event::IO::Sock::Stream->new(loop => $loop, fh => $near, on_data => $code);
    },
    Listener => sub ($code) {
        my $listener = Linux::Event::IO::Sock::Listener->new(
            loop      => $loop,
            host      => '127.0.0.1',
            port      => 0,
            stream    => { class => 'Request' },
            on_accept => $code,
        );
        return IO::Socket::INET->new(PeerAddr => '127.0.0.1', PeerPort => $listener->port);
    },
    Dgram => sub ($code) {
        my $socket = Linux::Event::IO::Sock::Dgram->new(
            loop        => $loop,
            host        => '127.0.0.1',
            port        => 0,
            on_datagram => $code
        );
        IO::Socket::INET->new(Proto => 'udp', PeerAddr => '127.0.0.1', PeerPort => $socket->local->port)
            ->send('x');
    },
    Signal => sub ($code) {
        Linux::Event::Kernel::Signal->new(loop => $loop, signals => ['USR2'], on_signal => $code);
        kill USR2 => $$;
    },
    Event   => sub ($code) { Linux::Event::Kernel::Event->new(loop => $loop, on_event => $code)->signal },
    Inotify => sub ($code) {
        my $file = File::Temp->new(UNLINK => 0);
        Linux::Event::Kernel::Inotify->new(loop => $loop)->watch("$file", on_delete_self => $code);
        unlink "$file";
    },
);

for my $kind (sort keys %source) {
    my @results;
    my @keep = $source{$kind}->(sub (@) {
        my $condvar = AE::cv;
        my $timer   = AE::timer 0.001, 0, sub { $condvar->send('condvar') };
        push @results, shout('async')->get,
            IO::Async::Loop->new->delay_future(after => 0.001)->then_done('future')->get,
            $condvar->recv;
    });
    wait_for $loop, sub { @results };
    is "@results", 'ASYNC future condvar', "get and recv work inside the callback of a native $kind";
}

done_testing;

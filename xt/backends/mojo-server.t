use v5.36;

use Test::More;

use lib 'bench/lib', 't/lib';

use Bench::Harness qw(start_server);
use File::Temp     ();
use HTTP::Tiny;
use IO::Socket::INET;
use Local::Clients qw(holds_wrk);
use Mojo::File     ();

alarm 300;
my $directory = File::Temp->newdir;

# Runs one of Mojolicious's commands on a socket that already listens.
sub serve ($ready, @command) {
    local $ENV{MOJO_REACTOR} = 'Mojo::Reactor::LinuxEvent';
    require Mojolicious;
    my $app = Mojolicious->new(mode => 'production');
    $app->log->path("$directory/$command[0].log")->level('warn');
    $app->routes->get(
        '/' => sub ($controller) {
            Linux::Event::Kernel::Timer->new(
                loop     => Linux::Event::Loop->default,
                after    => 0,
                data     => $controller->render_later->tx,    # it must outlive a client that leaves
                on_timer =>
                    sub ($) { $controller->render(text => ref(Mojo::IOLoop->singleton->reactor) . " $$") },
            );
        }
    );
    my $socket = IO::Socket::INET->new(LocalAddr => '127.0.0.1', Listen => 128) or die "listen: $@";
    $ready->($socket->sockport);
    open STDOUT, '>', '/dev/null' or die "/dev/null: $!";
    $app->start(@command, '--listen', 'http://127.0.0.1?fd=' . fileno $socket);
}

for my $command (['daemon'], ['prefork', '--workers', 2, '--pid-file', "$directory/pid"]) {
    subtest "$command->[0] serves wrk" => sub {
        my $server = start_server(sub ($ready) {
            serve($ready, @$command);
        });
        my $url    = 'http://127.0.0.1:' . $server->port . '/';
        my $client = HTTP::Tiny->new(proxy => undef, http_proxy => undef, keep_alive => 0);
        like $client->get($url)->{content}, qr/\AMojo::Reactor::LinuxEvent \d+\z/,
            'on our reactor, answering from a native Timer';

        holds_wrk $url;

        # The manager stops its workers, which a KILL would leave behind.
        kill $command->[0] eq 'prefork' ? 'QUIT' : 'TERM', $server->pid;
        1 while readline $server->{output};
        is -s "$directory/$command->[0].log" ? 1 : 0, 0, 'nothing was logged as a warning'
            or diag Mojo::File->new("$directory/$command->[0].log")->slurp;
    };
}

done_testing;

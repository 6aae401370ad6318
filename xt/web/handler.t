use v5.36;

use File::Temp ();
use HTTP::Tiny;
use IO::Socket::INET;
use Test::More;
use Time::HiRes ();

use lib 't/lib';
use Local::Certificates qw(self_signed);
use Local::Clients      qw(curl holds_wrk);
use Local::Program;

delete @ENV{ grep { /_proxy\z/i } keys %ENV };
my $directory = File::Temp->newdir;
my ($plackup) = grep { -x } map { "$_/plackup" } split /:/, $ENV{PATH};

sub free_port () { IO::Socket::INET->new(LocalAddr => '127.0.0.1', Listen => 1)->sockport }

sub file_of ($source) {
    state $count = 0;
    my $path = "$directory/" . ++$count . '.psgi';
    open my $file, '>', $path or die "$path: $!";
    print {$file} $source;
    close $file or die "$path: $!";
    return $path;
}

sub command (@arguments)
{ ($^X, (map { "-I$_" } @INC), $plackup, qw(-s LinuxEvent -E deployment), @arguments) }

sub await_port ($port) {
    for (1 .. 1200) {
        return if IO::Socket::INET->new("127.0.0.1:$port");
        Time::HiRes::sleep(0.05);
    }
    die "nothing listens on port $port\n";
}

# Returns the program, and its host and port.
sub plackup ($source, @arguments) {
    my $port    = free_port();
    my $program = Local::Program->start(command('--listen', "127.0.0.1:$port", @arguments, file_of($source)));
    await_port($port);
    return ($program, "127.0.0.1:$port");
}

my $PLAIN = <<'END';
use v5.36;
sub ($env) {
    $env->{'psgix.harakiri.commit'} = 1 if $env->{PATH_INFO} eq '/harakiri';
    $env->{'linux_event.loop'}->defer(sub (@) { die "stray\n" }) if $env->{PATH_INFO} eq '/stray';
    return [200, [], [$$]] if $env->{PATH_INFO} =~ /pid|harakiri/;
    my $body = do { local $/; readline $env->{'psgi.input'} } // '';
    return [200, [], ["$env->{'psgi.url_scheme'} $env->{REQUEST_METHOD} ", length $body]];
};
END

my $files = self_signed('here', 'subjectAltName=IP:127.0.0.1');
for my $scheme (qw(http https)) {
    subtest "curl, HTTP::Tiny and wrk over $scheme" => sub {
        my @tls =
            $scheme eq 'https' ? ('--tls-cert', $files->{cert_file}, '--tls-key', $files->{key_file}) : ();
        my ($server, $place) = plackup($PLAIN, @tls, qw(--max-body 3000000));
        my ($url,    @trust) = ("$scheme://$place/", '--cacert', $files->{cert_file});
        my $upload = file_of('x' x 2_000_000);
        is curl(@trust, $url), "$scheme GET 0", 'curl';
        is curl(@trust, '--upload-file', $upload, '--header', $_, $url), "$scheme PUT 2000000", "with $_"
            for 'Expect: 100-continue', 'Transfer-Encoding: chunked';

        my $http   = HTTP::Tiny->new(verify_SSL => 1, SSL_options => { SSL_ca_file => $files->{cert_file} });
        my @pieces = ('abc') x 100;
        is $http->post($url, { content => sub { shift @pieces } })->{content}, "$scheme POST 300",
            'HTTP::Tiny';
        is $http->post($url, { content => 'x' x 30_000_000 })->{status}, 413,
            'which hears a refusal while it sends';
        holds_wrk $url;
        is $http->get("${url}stray")->{status}, 200, 'an exception in another callback';
        is_deeply [$server->line, $server->stop], ["stray\n", 0, ''], 'is a warning, and TERM ends it well';
    };
}

subtest 'several addresses' => sub {
    my ($server, $place) = plackup($PLAIN, '--listen', "$directory/socket");
    is curl("http://$place/"),                                     'http GET 0', 'TCP';
    is curl('--unix-socket', "$directory/socket", 'http://unix/'), 'http GET 0', 'Unix';
    curl("http://$place/harakiri");
    is_deeply [$server->finish, !!-e "$directory/socket"], [0, '', !!0], 'harakiri ends them all';
};

subtest 'options that could leave it serving in the clear are refused' => sub {
    my $output = sub (@options) {
        (Local::Program->start(command(qw(--listen 127.0.0.1:0), @options, file_of($PLAIN)))->finish)[1];
    };
    like $output->(qw(--ssl-cert c)), qr/unknown options: --ssl-cert/, "another server's";
    like $output->(qw(--tls-key k)),  qr/go together/,                 'half of a pair';
};

sub under_wrk ($place, $disturb) {
    my $wrk = Local::Program->start(qw(wrk --threads 1 --connections 16 --duration 4 --timeout 60),
        "http://$place/");
    for (1 .. 3) {
        Time::HiRes::sleep(0.8);
        $disturb->();
    }
    my (undef, $report) = $wrk->finish;
    return ok($report =~ /[1-9]\d* requests in/ && $report !~ /Socket errors|Non-2xx/, 'no request fails')
        || diag $report;
}

subtest 'workers' => sub {
    my ($server, $place) = plackup($PLAIN, qw(--workers 2));
    my %old = map { curl("http://$place/pid") => 1 } 1 .. 4;
    under_wrk($place, sub () { kill HUP => $server->pid });
    ok !$old{ curl("http://$place/pid") }, 'HUP has replaced them';
    like curl("http://$place/harakiri"), qr/\A\d+\z/, 'one that commits harakiri is replaced' for 1 .. 3;
    is + ($server->stop)[0], 0, 'TERM';
};

subtest 'Server::Starter' => sub {
    my $port = free_port();
    my $server =
        Local::Program->start('start_server', "--port=127.0.0.1:$port", '--', command(file_of($PLAIN)));
    await_port($port);
    is curl("http://127.0.0.1:$port/"), 'http GET 0', 'its socket is served';
};

subtest 'Mojolicious' => sub {
    my ($server, $place) = plackup(<<~'END');
        use Mojolicious::Lite -signatures;
        get '/hello/:name' => sub ($c) { $c->session(seen => 1)->render(json => { name => $c->param('name') }) };
        post '/upload'     => sub ($c) { $c->render(text => $c->req->upload('file')->size) };
        get '/chunks'      => sub ($c) { $c->write_chunk(one => sub ($c, @) { $c->finish('two') }) };
        app->log->level('fatal');
        app->start('psgi');
        END
    like curl('--include', "http://$place/hello/J%C3%BCrgen"),
        qr/^Set-Cookie: mojolicious=.*\{"name":"J\xc3\xbcrgen"\}\z/ms, 'JSON';
    is curl('--form', 'file=@' . file_of('x' x 1_500_000), "http://$place/upload"), 1_500_000, 'an upload';
    is curl("http://$place/chunks"),                                  'onetwo', 'its own chunks';
    is + HTTP::Tiny->new->get("http://$place/favicon.ico")->{status}, 200,      'a static file';
};

subtest 'Dancer2' => sub {
    my ($server, $place) = plackup(<<~'END');
        package Site;
        use Dancer2;
        get '/hello/:name' => sub { 'hello ' . route_parameters->get('name') };
        post '/form'       => sub { body_parameters->get('a') };
        get '/away'        => sub { redirect '/hello/again' };
        get '/stream'      => sub { delayed { flush; content 'one'; content 'two'; done } };
        get '/file'        => sub { send_file __FILE__, system_path => 1 };
        Site->to_app;
        END
    is curl('--location', "http://$place/away"),      'hello again', 'a redirect';
    is curl('--data', 'a=b+c', "http://$place/form"), 'b c',         'a form';
    is curl("http://$place/stream"),                  'onetwo',      'a stream';
    like curl("http://$place/file"), qr/Site->to_app;/, 'a file';
};

subtest 'AnyEvent and Future::IO share the Loop' => sub {
    local $ENV{PERL_ANYEVENT_MODEL} = 'LinuxEvent';
    my ($server, $place) = plackup(<<~'END');
        use v5.36;
        use AnyEvent;
        use Future::AsyncAwait;
        use Future::IO;
        use Future::IO::Impl::LinuxEvent;
        async sub ($env) {
            await Future::IO->sleep(0.01);
            return sub ($respond) { my $timer; $timer = AE::timer 0.01, 0, sub { undef $timer; $respond->([200, [], ['both']]) } };
        };
        END
    is curl("http://$place/"), 'both', 'in an async application';
};

subtest 'a gigabyte goes up and comes down in under 30 MB' => sub {
    my ($server, $place) = plackup(<<~'END', '--max-body', 2**30);
        use v5.36;
        sub ($env) {
            return [200, [], $env->{'psgi.input'}] if $env->{PATH_INFO} eq '/echo';
            my $left = 2**14;
            return [200, [], Plack::Util::inline_object(getline => sub { $left-- ? 'x' x 2**16 : undef }, close => sub { })];
        };
        END
    truncate my $sparse = file_of(''), 2**30 or die "truncate: $!";
    my @count = qw(--max-time 250 --output /dev/null --write-out %{size_download});
    is curl(@count, '--upload-file', $sparse, "http://$place/echo"), 2**30, 'through a file';
    is curl(@count, "http://$place/pieces"), 2**30, 'through getline';
    open my $status, '<', '/proc/' . $server->pid . '/status' or die "status: $!";
    cmp_ok + (map { /\AVmHWM:\s+(\d+)/ } readline $status)[0], '<', 30_000, 'the peak, in KiB';
};

done_testing;

#!/usr/bin/env perl
use v5.36;

use FindBin;
use lib "$FindBin::Bin/lib", "$FindBin::Bin/../blib/lib", "$FindBin::Bin/../blib/arch";

use Bench::Harness qw(alternate options ratio report start_server);
use IO::Socket::INET;
use List::Util  qw(sum0);
use Time::HiRes ();

my $options = options(
    runs        => 3,
    connections => 32,
    seconds     => 2,
    idle        => 900,
    servers     => [qw(LinuxEvent Starman Twiggy Mojolicious)],
);

# With Host, the dozen fields of a browser's request.
my @FIELDS = (
    'User-Agent: Mozilla/5.0 (X11; Linux x86_64; rv:128.0) Gecko/20100101 Firefox/128.0',
    'Accept: text/html,application/xhtml+xml,application/xml;q=0.9,*/*;q=0.8',
    'Accept-Language: en-GB,en;q=0.5',
    'Accept-Encoding: gzip, deflate, br, zstd',
    'Referer: http://127.0.0.1/articles/index.html',
    'Connection: keep-alive',
    'Cookie: session=6f1ed002ab5595859014ebf0951522d9; theme=dark; consent=yes',
    'Upgrade-Insecure-Requests: 1',
    'Sec-Fetch-Dest: document',
    'Sec-Fetch-Mode: navigate',
    'Sec-Fetch-Site: same-origin',
);
my %SECONDS_IN = (us => 1e-6, ms => 1e-3, s => 1);

sub free_port () { IO::Socket::INET->new(LocalAddr => '127.0.0.1', Listen => 1)->sockport }

sub serve_psgi ($name, $ready, %own) {
    require Plack::Loader;
    my $port = free_port();
    Plack::Loader->load(
        $name,
        host         => '127.0.0.1',
        port         => $port,
        server_ready => sub ($) { $ready->($port) },
        %own
    )->run(sub ($env) { [200, ['Content-Type' => 'text/plain'], ["Hello, $env->{PATH_INFO}\n"]] });
}

# The daemon alone, with no routing or rendering.
sub serve_mojolicious ($ready) {
    require Mojo::Server::Daemon;
    my %limits = (max_requests => 1e9, max_clients => 1e6, keep_alive_timeout => 75);
    my $daemon = Mojo::Server::Daemon->new(listen => ['http://127.0.0.1'], silent => 1, %limits);
    $daemon->unsubscribe('request')->on(
        request => sub ($, $tx) {
            $tx->res->code(200)->body('Hello, ' . $tx->req->url->path . "\n")
                ->headers->content_type('text/plain');
            $tx->resume;
        }
    );
    $ready->($daemon->start->ports->[0]);
    $daemon->ioloop->start;
}

# A Starman worker serves one connection at a time.
my %PROGRAM = (
    LinuxEvent => sub ($ready) { serve_psgi(LinuxEvent => $ready) },
    Starman    => sub ($ready) {
        serve_psgi(
            Starman           => $ready,
            workers           => $options->{connections},
            max_requests      => 1e9,
            keepalive_timeout => 75,
            quiet             => 1
        );
    },
    Twiggy      => sub ($ready) { serve_psgi(Twiggy => $ready) },
    Mojolicious => \&serve_mojolicious,
);

sub slurp ($path) {
    open my $file, '<', $path or return '';
    return join '', readline $file;
}

sub workers_of ($server) { split ' ', slurp(sprintf '/proc/%1$d/task/%1$d/children', $server->pid) }

sub cpu_seconds_of ($server) {
    return $server->cpu_seconds +
        sum0(map { (split ' ', slurp("/proc/$_/schedstat"))[0] // 0 } workers_of($server)) / 1e9;
}

sub load ($server, $seconds) {
    my @load = (
        qw(--threads 1 --timeout 60 --latency),
        '--connections', $options->{connections},
        '--duration',    $seconds
    );
    open my $wrk, '-|', 'wrk', @load, (map { ('--header', $_) } @FIELDS),
        'http://127.0.0.1:' . $server->port . '/world'
        or die "wrk: $!\n";
    my $output     = join '', readline $wrk;
    my ($requests) = $output =~ /(\d+) requests in/;
    my ($p99, $unit) = $output =~ /99%\s+([\d.]+)(\w+)/;
    die "wrk saw a failure:\n$output" if !$requests || $output =~ /Non-2xx/;
    return ($requests, $p99 * $SECONDS_IN{$unit});
}

# What one more idle connection costs: for Starman, the private memory of a worker.
sub idle_bytes ($name, $server) {
    return 0 if $name eq 'Twiggy';
    if (my ($worker) = workers_of($server)) {
        return 1024 * sum0(slurp("/proc/$worker/smaps_rollup") =~ /^Private_\w+:\s+(\d+)/mg);
    }
    my $before  = $server->resident_bytes;
    my @clients = map {
        my $client = $server->connect;
        syswrite $client, join "\r\n", 'GET /world HTTP/1.1', 'Host: 127.0.0.1', @FIELDS, '', '';
        local $/ = "Hello, /world\n";
        readline($client) // die "$name closed a connection\n";
        $client;
    } 1 .. $options->{idle};
    return ($server->resident_bytes - $before) / @clients;
}

sub sample ($name) {
    my $server =
        start_server($PROGRAM{$name} // die "no server '$name'; there are @{[ sort keys %PROGRAM ]}\n");

    # Some announce their port before they listen.
    for (1 .. 600) {
        eval { $server->connect } ? last : Time::HiRes::sleep(0.05);
    }
    load($server, 1);
    my $before = cpu_seconds_of($server);
    my ($requests, $p99) = load($server, $options->{seconds});
    my %sample = (cpu => (cpu_seconds_of($server) - $before) / $requests, p99 => $p99);
    $sample{idle} = idle_bytes($name, $server);

    my @workers = workers_of($server);
    $server->stop;
    kill KILL => @workers;
    return \%sample;
}

my @names  = $options->{servers}->@*;
my $median = alternate(
    $options->{runs},
    map {
        my $name = $_;
        ($name => sub { sample($name) })
    } @names
);
my @rows = map {
    my $figures = $median->{$_};
    +{
        server => $_,
        cpu    => 1e6 * $figures->{cpu},
        ratio  => ratio($figures->{cpu}, $median->{ $names[0] }{cpu}),
        p99    => 1e3 * $figures->{p99},
        idle   => $figures->{idle} || undef,
    }
} @names;
my @columns = (
    [server => 'server'],
    [cpu    => 'CPU us/request',        '%.1f'],
    [ratio  => "/ $names[0]",           '%.2f'],
    [p99    => 'p99 ms',                '%.2f'],
    [idle   => 'bytes/idle connection', '%.0f'],
);
report($options,
    { title => 'HTTP/1.1 with keep-alive, twelve fields', columns => \@columns, rows => \@rows });

__END__

=head1 NAME

run-http-bench.pl - the PSGI server beside Starman, Twiggy and the Mojolicious daemon

=head1 SYNOPSIS

    perl bench/run-http-bench.pl [--servers NAME,...] [--connections N] [--seconds N] [--idle N]
                                 [--runs N] [--json] [--help]

=head1 DESCRIPTION

Build first, with C<perl Makefile.PL && make>. It needs C<wrk>, Plack and the other servers.

C<wrk> sends a browser's request over C<--connections> connections (default 32) for C<--seconds>
(default 2), each as soon as the last is answered. The figures are the CPU time of all the server's
processes for each request, the 99th percentile of the latency, and the growth of resident memory for
each of C<--idle> connections (default 900) that are left open after one request.

Starman gets one worker for each connection, and an idle connection costs it a worker's private memory.
Twiggy has no keep-alive, so its time includes a new connection for each request.

=cut

#!/usr/bin/env perl
use v5.36;

use FindBin;
use lib "$FindBin::Bin/lib", "$FindBin::Bin/../blib/lib", "$FindBin::Bin/../blib/arch";

use Bench::Harness     qw(alternate options ratio report start_server);
use Bench::RustExample qw(build_example);

my $options = options(runs => 3, connections => 32, seconds => 2);
my $library = build_example('http_head');

# The Rust example's work, and the same checks of a head, in Perl.
package PerlParser {
    use parent 'Linux::Event::IO::Sock::Stream';
    use Linux::Event::Framer 'Delimiter', "\r\n\r\n";

    sub socket_options ($class) { return (tcp_nodelay => 1) }

    sub stream_tuning ($class) {
        return (idle_timeout => 60, write_coalescing => 'turn', max_buffer => 16_384);
    }
    sub on_eof ($self) { $self->end }

    sub on_message ($self, $head) {
        my ($line, @fields) = split /\r\n/, $head;
        my ($method, $target) = $line =~ m{\A([\w!#-'*+.^`|~-]+) ([!-~]+) HTTP/1\.1\z} or return $self->close;
        my @headers = map {
            /\A([\w!#-'*+.^`|~-]+):[ \t]*([\t -~\x80-\xff]*?)[ \t]*\z/
                or return $self->close;
            ($1, $2)
        } @fields;
        my %value = map { lc } @headers;
        return $self->close
            if !exists $value{host} || grep { exists $value{$_} } qw(content-length transfer-encoding);
        my $body = "$method $target, with " . @headers / 2 . " headers\n";
        $self->write("HTTP/1.1 200 OK\r\nContent-Length: " . length($body) . "\r\n\r\n$body");
        $self->end if ($value{connection} // '') =~ /\bclose\b/;
    }
}

sub serve_perl ($ready) {
    require Linux::Event::IO::Sock::Listener;
    my $loop = Linux::Event::Loop->new;
    $ready->(
        Linux::Event::IO::Sock::Listener->new(
            loop   => $loop,
            host   => '127.0.0.1',
            port   => 0,
            stream => { class => 'PerlParser' }
        )->port
    );
    $loop->run;
}

sub serve_mojolicious ($ready) {
    require Mojolicious;
    require Mojo::Server::Daemon;
    my $app = Mojolicious->new(mode => 'production');
    $app->routes->get('/' => sub ($controller) { $controller->render(text => "GET /, with 5 headers\n") });
    my $daemon = Mojo::Server::Daemon->new(
        app          => $app,
        listen       => ['http://127.0.0.1'],
        silent       => 1,
        max_requests => 1e9
    )->start;
    $ready->($daemon->ports->[0]);
    $daemon->ioloop->start;
}

# The server's CPU seconds for one request.
sub sample ($program) {
    my ($server, $output) = start_server($program);
    my @headers = map { ('--header', $_) } 'User-Agent: wrk', 'Accept: text/html,*/*;q=0.8',
        'Accept-Language: en', 'Cookie: id=0123456789';
    my @load = (
        '--threads',  1,                   '--connections', $options->{connections},
        '--duration', $options->{seconds}, '--timeout',     60
    );
    my $seconds = $server->cpu_seconds_during(sub {
        open my $wrk, '-|', 'wrk', @load, @headers, 'http://127.0.0.1:' . $server->port . '/'
            or die "wrk: $!\n";
        $output = join '', readline $wrk;
    });
    my ($requests) = $output =~ /(\d+) requests in/;
    die "wrk saw a failure:\n$output" if !$requests || $output =~ /Socket errors|Non-2xx/;
    return $seconds / $requests;
}

my @rust = ($^X, (map { "-I$_" } @INC), "$FindBin::Bin/../crates/perl-xs/examples/http/server.pl", $library);
my %program = (
    'parsing in Rust'    => \@rust,
    'parsing in Perl'    => \&serve_perl,
    'Mojolicious daemon' => \&serve_mojolicious
);
my $median = alternate(
    $options->{runs},
    map {
        my $program = $program{$_};
        ($_ => sub { sample($program) })
    } sort keys %program
);
my @rows =
    map { +{ server => $_, cpu => 1e6 * $median->{$_}, ratio => ratio($median->@{ $_, 'parsing in Rust' }) } }
    sort { $median->{$a} <=> $median->{$b} } keys %program;
my @columns = ([server => 'server'], [cpu => 'CPU us/request', '%.1f'], [ratio => '/ Rust', '%.2f']);
report($options, { title => 'HTTP/1.1 with keep-alive, five headers', columns => \@columns, rows => \@rows });

__END__

=head1 NAME

run-http-bench.pl - the HTTP example of crates/perl-xs, beside the same server in Perl and Mojolicious

=head1 SYNOPSIS

    perl bench/run-http-bench.pl [--connections N] [--seconds N] [--runs N] [--json] [--help]

=head1 DESCRIPTION

Build first, with C<perl Makefile.PL && make>. It needs C<wrk>, Mojolicious and
libclang. C<wrk> loads each server over C<--connections> connections (default 32)
for C<--seconds> (default 2), and the figure is the server's CPU time for each
request. Mojolicious also routes and renders, which the other two do not.

=cut

package Local::Clients;

# Real HTTP clients, for author tests. They are only ever pointed at loopback.

use v5.36;

use Exporter qw(import);
use Local::Program;
use Test::More;

our @EXPORT_OK = qw(curl holds_wrk);

sub curl (@arguments) {
    return (
        Local::Program->start(qw(curl --disable --silent --show-error --noproxy * --max-time 60), @arguments)
            ->finish)[1];
}

sub holds_wrk ($url) {
    local $Test::Builder::Level = $Test::Builder::Level + 1;
    my (undef, $report) =
        Local::Program->start(qw(wrk --threads 1 --connections 16 --duration 2s --timeout 60s), $url)->finish;
    like $report, qr/\b[1-9]\d* requests in/, 'wrk was served';
    return unlike $report, qr/Socket errors|Non-2xx/, 'and no request failed';
}

1;

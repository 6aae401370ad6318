#!/usr/bin/env perl

# Adds up the StatsD metrics of a connection, and answers with the totals at its end. The lines are parsed
# by parser.rs, the native consumer beside this file.
#
#     cargo build --release --manifest-path crates/perl-xs/Cargo.toml --example metrics
#     perl -Mblib crates/perl-xs/examples/metrics/server.pl crates/perl-xs/target/release/examples/libmetrics.so 8125
#     printf 'logins:1|c\nlogins:2|c\n' | nc -N 127.0.0.1 8125

use v5.36;

use DynaLoader           ();
use Linux::Event::Framer ();
use Linux::Event::IO::Sock::Listener;

my ($path, $port) = @ARGV;
die "usage: $0 LIBRARY [PORT]\n" if !defined $path;

package Connection {
    use parent 'Linux::Event::IO::Sock::Stream';

    sub stream_tuning ($class) { return (idle_timeout => 60) }

    # A counter adds up. Of any other type, the latest value counts.
    sub on_metric ($self, $name, $value, $type) {
        $self->{totals}{$name} = $value + ($type eq 'c' ? $self->{totals}{$name} // 0 : 0);
    }

    sub on_bad_line ($self, $reason) { $self->write("skipped a line: $reason\n") }

    sub on_eof ($self) {
        my $report = join '', map { "$_ $self->{totals}{$_}\n" } sort keys $self->{totals}->%*;
        utf8::encode($report);
        $self->end($report);
    }
}

my $library    = DynaLoader::dl_load_file($path) // die DynaLoader::dl_error(), "\n";
my $operations = DynaLoader::dl_find_symbol($library, 'METRICS_OPERATIONS') // die DynaLoader::dl_error(),
    "\n";
Linux::Event::Framer->declare_native_consumer(
    Connection => { provider => $library, abi_version => 1, operations_address => $operations });

my $loop     = Linux::Event::Loop->new;
my $listener = Linux::Event::IO::Sock::Listener->new(
    loop   => $loop,
    host   => '127.0.0.1',
    port   => $port // 0,
    stream => { class => 'Connection' },
);
STDOUT->autoflush(1);
say 'listening on ', $listener->host, ' port ', $listener->port;
$loop->run;

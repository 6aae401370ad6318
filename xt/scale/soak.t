#!/usr/bin/env perl

# For a long run, give the seconds: perl -Mblib xt/scale/soak.t 600

use v5.36;

use Future::AsyncAwait;
use List::Util qw(min);
use Test::More;

use lib 't/lib';
use Local::Program;
use Local::Test  qw(fd_count loop_sleeps wait_for);
use Local::Usage qw(memory_kib need_descriptors);

use Linux::Event::IO::Sock::Listener;
use Linux::Event::Timer;

my ($CONNECTIONS, $SECONDS) = (10_000, $ARGV[0] // 12);
need_descriptors($CONNECTIONS + 2000);

my %seen = map { $_ => 0 } qw(connections resets bytes);

package Echo {
    use parent -norequire, 'Linux::Event::IO::Sock::Stream';
    use Linux::Event::Framer 'Line';

    sub stream_tuning ($class) { return (idle_timeout => 3600) }

    sub on_message ($self, $line) {
        $self->{bytes} += 1 + length $line;
        $self->send($line) or $self->pause_read;
    }
    sub on_drain ($self)    { $self->resume_read }
    sub on_eof   ($self)    { $seen{bytes} += $self->{bytes}; $self->end }
    sub on_error ($self, $) { $seen{resets}++ }
    sub on_close ($self)    { $seen{connections}++ }
}

# The same job as a task. Some of its reads lose a race, or time out.
async sub echo ($stream) {
    my $bytes = 0;
    while (1) {
        my $line;
        if ($bytes % 6400 == 64) {
            ($line) = await Future->wait_any($stream->recv(timeout => rand 0.02)->else_done,
                $stream->loop->sleep(0.01));
        }
        $line //= await($stream->recv) // last;
        $bytes += 1 + length $line;
        await $stream->drained if !$stream->send($line);
    }
    $seen{bytes} += $bytes;
}

my ($loop, @memory) = Linux::Event::Loop->new;
Linux::Event::Timer->new(
    loop     => $loop,
    every    => 0.2,
    on_timer => sub ($) { push @memory, memory_kib($$, 'VmRSS') }
);
my @listeners = map {
    Linux::Event::IO::Sock::Listener->new(
        loop   => $loop,
        host   => '127.0.0.1',
        port   => 0,
        stream => { class => 'Echo', @$_ }
    )
} [], [task => \&echo, on_eof => sub ($) { }];
my $ports       = join ',', map { $_->port } @listeners[0, 0, 0, 1];
my $clients     = Local::Program->perl('xt/scale/unruly-clients.pl', $ports, $CONNECTIONS, $SECONDS);
my $descriptors = fd_count();

sub connections () {
    scalar map { $_->connections } @listeners;
}

sub serve_until_they_speak () {
    my $watch = $loop->io($clients->output, 'r', sub (@) { $loop->stop });
    $loop->run;
    $watch->cancel;
    return $clients->line;
}

is serve_until_they_speak(), "quiet\n", 'the clients churn, stall, reset and flood, and see no wrong byte';
cmp_ok connections(), '>=', $CONNECTIONS, 'the connections are open';

# Queues come and go, so the floor is what shows a leak.
my ($early, $late) = map { min @memory[$_ * @memory / 4 .. ($_ + 1) * @memory / 4 - 1] } 1, 3;
cmp_ok $late, '<', 1.5 * $early, "memory is level: $early KiB in the second quarter, $late KiB in the last";

wait_for $loop, sub { !$loop->run_once(100) };
loop_sleeps $loop, 'the server sleeps beside idle and stalled connections';

$clients->type("leave\n");
my %told = split ' ', serve_until_they_speak();
wait_for $loop, sub { !connections() };
is_deeply \%seen, \%told, 'both sides agree: ' . join ' ', %told{ sort keys %told };
my $rings = grep { (readlink($_) // '') =~ /io_uring/ } glob '/proc/self/fd/*';    # made on first need
is fd_count() - $rings, $descriptors, 'no descriptor is left';

done_testing;

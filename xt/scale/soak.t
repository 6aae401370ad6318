#!/usr/bin/env perl

# For a long run, give the seconds: perl -Mblib xt/scale/soak.t 600

use v5.36;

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

my ($loop, @memory) = Linux::Event::Loop->new;
Linux::Event::Timer->new(
    loop     => $loop,
    every    => 0.2,
    on_timer => sub ($) { push @memory, memory_kib($$, 'VmRSS') }
);
my $listener = Linux::Event::IO::Sock::Listener->new(
    loop   => $loop,
    host   => '127.0.0.1',
    port   => 0,
    stream => { class => 'Echo' }
);
my $clients     = Local::Program->perl('xt/scale/unruly-clients.pl', $listener->port, $CONNECTIONS, $SECONDS);
my $descriptors = fd_count();

sub serve_until_they_speak () {
    my $watch = $loop->io($clients->output, 'r', sub (@) { $loop->stop });
    $loop->run;
    $watch->cancel;
    return $clients->line;
}

is serve_until_they_speak(), "quiet\n", 'the clients churn, stall, reset and flood, and see no wrong byte';
cmp_ok scalar(() = $listener->connections), '>=', $CONNECTIONS, 'the connections are open';

# Queues come and go, so the floor is what shows a leak.
my ($early, $late) = map { min @memory[$_ * @memory / 4 .. ($_ + 1) * @memory / 4 - 1] } 1, 3;
cmp_ok $late, '<', 1.5 * $early, "memory is level: $early KiB in the second quarter, $late KiB in the last";

wait_for $loop, sub { !$loop->run_once(100) };
loop_sleeps $loop, 'the server sleeps beside idle and stalled connections';

$clients->type("leave\n");
my %told = split ' ', serve_until_they_speak();
wait_for $loop, sub { !$listener->connections };
is_deeply \%seen, \%told, 'both sides agree: ' . join ' ', %told{ sort keys %told };
is fd_count(), $descriptors, 'no descriptor is left';

done_testing;

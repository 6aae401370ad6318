#!/usr/bin/env perl
use v5.36;

use FindBin;
use lib "$FindBin::Bin/lib", "$FindBin::Bin/../blib/lib", "$FindBin::Bin/../blib/arch";

use Bench::Frameworks qw(framework framework_names);
use Bench::Harness    qw(alternate cpu_seconds isolated options ratio report start_server);
use IO::Socket::INET;
use POSIX  qw(ceil);
use Socket qw(MSG_WAITALL SOMAXCONN);

my $MESSAGE = 'x' x 64;

# Each workload returns the CPU seconds that one operation takes.
sub echo ($framework, $backend, $options) {
    my $server = start_server(sub ($ready) {
        $framework->{select}->($backend);
        my $listener = IO::Socket::INET->new(LocalAddr => '127.0.0.1', Listen => SOMAXCONN) or die "$@\n";
        $ready->($listener->sockport);
        my @sockets = map { scalar $listener->accept } 1 .. $options->{connections};
        $_->blocking(0) for @sockets;
        $framework->{echo}->(@sockets);
    });
    my @clients = map { $server->connect } 1 .. $options->{connections};
    my $rounds  = ceil($options->{messages} / @clients);
    exchange(@clients);    # until this returns, the server may still be setting up
    return $server->cpu_seconds_during(sub { exchange(@clients) for 1 .. $rounds }) / ($rounds * @clients);
}

sub exchange (@clients) {
    syswrite $_, $MESSAGE for @clients;
    for my $client (@clients) {
        recv $client, my $reply, length $MESSAGE, MSG_WAITALL;
        die "the server sent a wrong reply\n" if $reply ne $MESSAGE;
    }
}

sub timer_churn ($framework, $backend, $options) {
    return isolated(sub {
        $framework->{select}->($backend);
        srand 1;
        my @active = map { $framework->{timer}->(3600 + rand 3600) } 1 .. $options->{active};
        my @delays = map { 3600 + rand 3600 } 1 .. $options->{timers};
        return cpu_seconds(sub { $framework->{churn}->(\@delays) }) / @delays;
    });
}

sub compare ($name, $workload, $options) {
    my $framework = framework($name);
    my $median    = alternate(
        $options->{runs},
        ours  => sub { $workload->($framework, 'LinuxEvent',        $options) },
        rival => sub { $workload->($framework, $framework->{rival}, $options) },
    );
    return {
        framework => $name,
        rival     => $framework->{rival},
        ours_ns   => $median->{ours} * 1e9,
        rival_ns  => $median->{rival} * 1e9,
        ratio     => ratio($median->@{qw(ours rival)}),
    };
}

sub table ($title, $workload, $options) {
    return {
        title   => $title,
        rows    => [map { compare($_, $workload, $options) } $options->{frameworks}->@*],
        columns => [
            [framework => 'framework'],
            [rival     => 'rival'],
            [ours_ns   => 'our CPU ns/op',   '%.0f'],
            [rival_ns  => 'rival CPU ns/op', '%.0f'],
            [ratio     => 'ours / rival',    '%.2f'],
        ],
    };
}

my $options = options(
    frameworks  => [framework_names()],
    connections => 100,
    messages    => 30_000,
    active      => 10_000,
    timers      => 50_000,
);
framework($_) for $options->{frameworks}->@*;

report(
    $options,
    table("echo: 64 bytes on each of $options->{connections} connections", \&echo,        $options),
    table("timer churn: make and cancel, beside $options->{active}",       \&timer_churn, $options),
);

__END__

=head1 NAME

run-backend-bench.pl - each framework on our back end, against its fastest other one

=head1 SYNOPSIS

    perl bench/run-backend-bench.pl [--frameworks NAME,...] [--connections N] [--messages N]
        [--active N] [--timers N] [--runs N] [--json] [--help]

=head1 DESCRIPTION

Build first, with C<perl Makefile.PL && make>. The same framework code runs on
both back ends, each sample in a new process that checks which one it got. The
rival is EV for AnyEvent and Mojo, and IO::Async::Loop::Epoll for IO::Async and
Future::IO.

=over

=item echo

The server's CPU time for one message, through the framework's usual stream
class. The client checks every reply.

=item timer churn

The CPU time to make and cancel a timer, beside others that stay.

=back

=head1 OPTIONS

=over

=item --frameworks NAME,...

Default AnyEvent,IO::Async,Mojo,Future::IO.

=item --connections N, --messages N

Echo connections, and messages in a sample. Default 100 and 30000.

=item --active N, --timers N

Timers that stay, and timers made in a sample. Default 10000 and 50000.

=item --runs N

Samples for each median. Default 5.

=item --json

Prints JSON in place of the tables.

=back

=cut

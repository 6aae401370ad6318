package Linux::Event::_Loop::Introspection;

# The Loop's reports on itself and its resources.

use v5.36;

use Scalar::Util qw(blessed);

use Linux::Event::_Core::Native qw(call is_native);

our $VERSION = '0.300';

# For each type: the class whose accessors are asked, whatever a subclass overrides, and the keys.
my @BYTE_STREAM_KEYS =
    qw(read_fd write_fd pending_bytes read_paused read_eof read_closed write_ended write_blocked);
my %TYPE = (
    pipe     => ['IO::Pipe',           'fd', @BYTE_STREAM_KEYS],
    tty      => ['IO::TTY',            'fd', @BYTE_STREAM_KEYS],
    stream   => ['IO::Sock::Stream',   'fd', @BYTE_STREAM_KEYS, qw(local peer transport)],
    listener => ['IO::Sock::Listener', qw(fd host port path family accepted paused)],
    dgram    => ['IO::Sock::Dgram', qw(fd local peer pending_bytes pending_datagrams connected read_paused)],
    timer    => ['Kernel::Timer',   qw(deadline interval expirations)],
    signal   => ['Kernel::Signal',  qw(signals)],
    event    => ['Kernel::Event'],
    inotify  => ['Kernel::Inotify', qw(fd watches)],
    pool     => ['Pool',            qw(workers running_calls queued_calls)],
    tail     => ['Tail',            qw(path position read_paused)],
    process  => ['Kernel::Process', qw(pid pending_stdin_bytes)],
    file     => ['File',            'pending'],
);
my %ACCESSOR = (
    transport => 'transport_name',
    watches   => 'watch_count',
    map { $_ => "is_$_" } qw(connected paused read_closed read_eof read_paused write_blocked write_ended),
);

sub has ($loop, $object) {
    return call($loop, 'loop.has', is_native($object) ? $object : undef);
}

sub inspect ($loop, $object) {
    my $type = is_native($object) && call($object, 'resource.kind');
    my %report =
        (type => $type || 'unknown', class => scalar blessed($object), registered => has($loop, $object));
    return \%report if !$report{registered};

    my ($class, @keys) = $TYPE{$type}->@*;
    for my $key ('state', @keys) {
        my $accessor = "Linux::Event::$class"->can($ACCESSOR{$key} // $key);
        $report{$key} = $object->$accessor;
    }
    return \%report;
}

sub why_alive ($loop) {
    my $pending = call($loop, 'loop.pending_deferred');
    return [
        (map { +{ inspect($loop, $_)->%*, object => $_ } } call($loop, 'loop.objects')->@*),
        (
            map { +{ type => 'registration', registered => 1, fd => $_ } }
                call($loop, 'loop.registrations')->@*
        ),
        (map { +{ type => 'operation', %$_ } } call($loop, 'operation.all')->@*),
        $pending ? { type => 'deferred', pending => $pending } : (),
    ];
}

sub resources ($loop) {
    my $poll_fd = call($loop, 'loop.poll_fd');
    return { call($loop, 'loop.resources')->%*, epoll_fd => $poll_fd };
}

sub pressure ($loop) {
    my ($held, $stats) = (call($loop, 'loop.resources'), call($loop, 'loop.stats'));
    my $capacity = $held->{event_capacity};
    my $maximum  = $stats->{epoll_wait_calls} ? $stats->{epoll_wait_max_batch} : undef;
    return {
        registrations => _usage($held->@{qw(registered_fds registry_capacity)}),
        timers        => _usage($held->@{qw(active_timers timer_heap_capacity)}),
        event_batch   =>
            { capacity => $capacity, maximum => $maximum, utilization => $maximum && $maximum / $capacity },
    };
}

sub _usage ($active, $capacity) {
    return { active => $active, capacity => $capacity, utilization => $capacity && $active / $capacity };
}

1;

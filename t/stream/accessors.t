#!perl
use v5.36;

use lib 't/lib';
use Test::More;

use Local::Subjects qw(each_subject);

my @PREDICATES = qw(
    has_read has_write is_closed is_terminal is_read_paused is_read_eof is_read_closed is_write_ended
    is_write_blocked is_transport_ready
);
my @HANDLES = qw(fh read_fh write_fh read_fd write_fd);
my @VALUES  = qw(
    state data loop pending_bytes last_error idle_timeout read_timeout write_timeout deadline
    deadline_operation transport transport_name truncated_bytes
);

sub accessors ($subject) {
    return @PREDICATES, @HANDLES, @VALUES, $subject->has('socket') ? qw(fd local peer) : (),
        $subject->kind eq 'tty' ? 'owns_handles' : ();
}

# Each stage of life: how to reach it from a new attached object, the state, and which predicates hold.
my @STAGES = (
    [new     => [], sub (@) { }, 'active', 'is_transport_ready'],
    [paused  => [], sub ($near, $) { $near->pause_read },    'active', 'is_read_paused is_transport_ready'],
    [blocked => [], sub ($,     $far) { $far->clog(2**21) }, 'active', 'is_write_blocked is_transport_ready'],
    [ending  => [], sub ($near, $far) { $far->clog; $near->end }, 'active', 'is_transport_ready'],
    [ended   => [], sub ($near, $) { $near->end }, 'active', 'is_write_ended is_transport_ready'],
    [
        eof => [],
        sub ($, $far) { $far->finish; $far->await_event('eof') }, 'active', 'is_read_eof is_transport_ready'
    ],
    [
        close_read => ['plain'],
        sub ($near, $) { $near->close_read }, 'active', 'is_read_closed is_transport_ready'
    ],
    [closed => [], sub ($near, $far) { $far->clog(2**21); $near->close }, 'closed', 'is_closed is_terminal'],
    [detached => ['plain'], sub ($near, $) { $near->detach }, 'detached',           'is_closed is_terminal'],
    [
        finished => [],
        sub ($near, $far) { $near->end; $far->finish; $far->await_event('close') },
        'closed', 'is_closed is_terminal is_read_eof is_write_ended'
    ],
);

each_subject 'the predicates follow the life of the object' => sub ($subject) {
    for my $stage (@STAGES) {
        my ($name, $needs, $reach, $state, $true) = @$stage;
        next if grep { !$subject->has($_) } @$needs;
        my ($near, $far) = $subject->start;
        $reach->($near, $far);
        is $near->state,                              $state,                     "$name: state";
        is join(' ', grep { $near->$_ } @PREDICATES), "has_read has_write $true", "$name: predicates";
        is_deeply [grep { (() = $near->$_) != 1 } accessors($subject)], [],
            "$name: one value from each accessor";
    }
};

each_subject 'a new object has the defaults' => ['plain'] => sub ($subject) {
    my ($near, $far) = $subject->make;
    my %expected = (
        state          => 'unattached',
        transport_name => 'plain',
        (map { $_ => undef } qw(data loop last_error deadline deadline_operation transport)),
        (map { $_ => 0 } qw(pending_bytes idle_timeout read_timeout write_timeout truncated_bytes)),
    );
    is_deeply {
        map { $_ => $near->$_ } @VALUES
    }, \%expected, 'values';
    ok $near->is_transport_ready, 'is_transport_ready';
};

each_subject "the handle accessors give the caller's handles" => sub ($subject) {
    my ($near, $far)   = $subject->start;
    my ($read, $write) = ($far->near_read, $far->near_write);
    is_deeply [map { $near->$_ } @HANDLES],
        [$subject->has('split') ? undef : $read, $read, $write, fileno $read, fileno $write], "@HANDLES";
    is $near->fd, fileno $read, 'fd' if $subject->has('socket');
};

each_subject 'a terminal object has no handles, and keeps the rest' => sub ($subject) {
    for my $ending ('close', $subject->has('plain') ? 'detach' : ()) {
        my ($near, $far) = $subject->start(data => 'mine', idle_timeout => 500);
        $far->clog if $ending eq 'close';
        $near->$ending;
        is_deeply [
            grep { defined $near->$_ } @HANDLES,
            qw(transport_name last_error),
            $subject->has('socket') ? 'fd' : ()
            ],
            [], "$ending: undefined";
        is_deeply [map { $near->$_ } qw(pending_bytes data idle_timeout)], [0, 'mine', 500],
            "$ending: values";
        is $near->loop, $far->loop, "$ending: loop";
    }
};

each_subject 'data holds any value' => sub ($subject) {
    my $value = [];
    my ($near, $far) = $subject->start(data => $value);
    is $near->data,        $value, 'from the constructor';
    is $near->data('new'), 'new',  'the setter returns the new value';
    is $near->data,        'new',  'and keeps it';
    $near->data(my $variable = 'copied');
    $variable = 'changed';
    is $near->data, 'copied', 'as a copy';
    is_deeply [$near->data(undef), $near->data], [undef, undef], 'undef is a value';
    is $near->close->data('late'), 'late', 'it can be set after close';
};

each_subject 'local and peer outlast the socket' => ['socket'] => sub ($subject) {
    for my $asked_early (0, 1) {
        my ($near, $far) = $subject->start;
        my @expected = (getsockname $far->near_read, getpeername $far->near_read);
        isa_ok $near->$_, 'Linux::Event::Address', $_ for $asked_early ? qw(local peer) : ();
        $near->close;
        is_deeply [map { $near->$_->sockaddr } qw(local peer)], \@expected, "the kernel's addresses";
    }
};

each_subject "the Loop's view agrees with the accessors" => sub ($subject) {
    my ($near, $far) = $subject->start;
    $far->clog(2**21);
    my $type = $subject->has('socket') ? 'stream' : $subject->kind;
    my $view = $far->loop->inspect($near->pause_read);
    my %want = (
        type  => $type,
        class => ref $near,
        (map { $_ => 1 } qw(registered read_paused write_blocked)),
        (map { $_ => 0 } qw(read_eof read_closed write_ended)),
        (map { $_ => $near->$_ } qw(state read_fd write_fd pending_bytes)),
    );
    is_deeply { %$view{ keys %want } }, \%want, 'inspect';
    is $far->loop->census->{$type}, 1, 'census';
};

done_testing;

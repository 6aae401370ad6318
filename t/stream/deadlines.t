#!perl
use v5.36;

use lib 't/lib';
use Test::More;

use Linux::Event::Kernel::Timer;
use Linux::Event::Test::Clock;
use Local::Subjects qw(each_subject);
use Local::Test     qw(fd_count refused);

my @TIMEOUTS = qw(idle_timeout read_timeout write_timeout);
my $clock    = Linux::Event::Test::Clock->new;

sub now () { Linux::Event::Kernel::Timer->now }

sub elapse ($far, $seconds) {
    $clock->advance($seconds);
    return $far->settle;
}

sub same_time ($got, $expected, $name) {
    local $Test::Builder::Level = $Test::Builder::Level + 1;
    return cmp_ok abs(($got // 0) - $expected), '<', 1e-5, $name;
}

sub expires_in ($near, $far, $seconds, $operation, $name = "$operation expires in $seconds s") {
    local $Test::Builder::Level = $Test::Builder::Level + 1;
    my @errors = map { elapse($far, $_); $near->last_error && $near->last_error->message } $seconds - 0.01,
        0.02;
    return is_deeply \@errors, [undef, "$operation deadline expired"], $name;
}

sub never_expires ($near, $far, $name) {
    local $Test::Builder::Level = $Test::Builder::Level + 1;
    elapse($far, 1000);
    return is $near->last_error, undef, $name;
}

# Queues more than any kernel buffer takes, and waits until none of it moves.
sub stall ($near, $far) {
    $near->write('x' x (32 * 2**20));
    return $far->await_stall;
}

each_subject 'expiry is a timeout error' => sub ($subject) {
    my ($near, $far) = $subject->start(idle_timeout => 2.5);
    my $due = now() + 2.5;
    expires_in($near, $far, 2.5, 'idle');
    is $near->events, 'error(timeout/idle) close', 'which closes the object';
    is_deeply [map { $near->last_error->$_ } qw(timeout errno fatal)], [2.5, undef, 0], 'its fields';
    same_time $near->last_error->deadline, $due, 'its deadline';
};

each_subject "a constructor's timeout replaces the class's" => sub ($subject) {
    my ($near, $far) =
        $subject->start(tuning => { map { $_ => 5 } @TIMEOUTS }, idle_timeout => 0, read_timeout => 9);
    is_deeply [map { $near->$_ } @TIMEOUTS], [0, 9, 5], 'the effective values';
    expires_in($near, $far, 9, 'read');
};

each_subject 'clocks start at attachment' => sub ($subject) {
    my %rows = (
        idle  => [idle_timeout => 10],
        read  => [read_timeout => 10],
        login => [deadline     => { after => 10, operation => 'login' }],
    );
    for my $operation (sort keys %rows) {
        my ($near, $far) = $subject->make(@{ $rows{$operation} });
        elapse($far, 100);
        is $near->deadline, undef, 'no deadline is counting yet';
        $far->attach($near);
        expires_in($near, $far, 10, $operation);
    }
};

each_subject 'traffic postpones only the timeouts that it should' => sub ($subject) {
    my %traffic = (
        input  => sub ($near, $far) { $far->send('x');   $far->await_input(1) },
        output => sub ($near, $far) { $near->write('x'); $far->expect(1) },
    );
    my @deadline = (deadline => { after => 10, operation => 'login' });
    my @rows     = (
        [idle  => input  => 10, idle_timeout => 10],
        [idle  => output => 10, idle_timeout => 10],
        [read  => input  => 10, read_timeout => 10],
        [read  => output => 4,  read_timeout => 10],
        [login => input  => 4,  @deadline],
        [login => output => 4,  @deadline],
    );
    for my $row (@rows) {
        my ($operation, $kind, $left, @options) = @$row;
        my ($near, $far) = $subject->start(@options);
        elapse($far, 6);
        $traffic{$kind}->($near, $far);
        expires_in($near, $far, $left, $operation, "$operation after $kind");
    }
};

each_subject 'idle runs, and read does not, while paused or after input has ended' => sub ($subject) {
    my %ways = (
        pause => sub ($near, $far) { $near->pause_read },
        EOF   => sub ($near, $far) { $far->finish; $far->await_event('eof') },
        $subject->has('plain') ? (close_read => sub ($near, $far) { $near->close_read }) : (),
    );
    for my $way (sort keys %ways) {
        my ($near, $far) = $subject->start(read_timeout => 5, idle_timeout => 20);
        $ways{$way}->($near, $far);
        expires_in($near, $far, 20, 'idle', $way);
    }
};

each_subject 'resume_read restarts the read timeout' => sub ($subject) {
    for my $pause (1, 100) {
        my ($near, $far) = $subject->start(read_timeout => 10);
        elapse($far, 6);
        $near->pause_read;
        elapse($far, $pause);
        expires_in($near->resume_read, $far, 10, 'read', "after a pause of $pause s");
    }
};

each_subject 'the write timeout runs only while output is queued' => sub ($subject) {
    my ($near, $far) = $subject->start(write_timeout => 10);
    never_expires($near, $far, 'not before');
    $far->expect(length $far->clog);
    never_expires($near, $far, 'not after');
    stall($near, $far);
    elapse($far, 6);
    $near->write('more');
    $far->send('input');
    expires_in($near, $far, 4, 'write', 'from when queuing began, whatever is added or read');
};

each_subject 'progress restarts the write timeout' => sub ($subject) {
    my ($near, $far) = $subject->start(write_timeout => 10);
    stall($near, $far);
    elapse($far, 6);
    my $pending = $near->pending_bytes;
    $far->turn_until(sub { $near->pending_bytes < $pending or $far->collect });
    $far->await_stall;
    return expires_in($near, $far, 10, 'write') if $subject->kind ne 'tty';

    # A terminal gains room without an event, which counts as progress when the timeout finds it.
    elapse($far, 9.99);
    is $near->last_error, undef, 'not early';
    $far->turn_until(sub { elapse($far, 10); $near->last_error });
    is $near->last_error->operation, 'write', 'but in the end';
};

each_subject 'the earliest wins; a tie goes to explicit, write, read, idle' => sub ($subject) {
    my @options = (
        [explicit => deadline      => { after => 10, operation => 'explicit' }],
        [write    => write_timeout => 10],
        [read     => read_timeout  => 10],
        [idle     => idle_timeout  => 10],
    );
    while (@options) {
        my ($near, $far) = $subject->start(map { @$_[1, 2] } @options);
        stall($near, $far) if @options > 2;
        expires_in($near, $far, 10, shift(@options)->[0]);
    }

    my ($near, $far) = $subject->start(idle_timeout => 5, read_timeout => 6);
    $near->set_deadline(after => 7, operation => 'explicit');
    elapse($far, 100);
    is $near->events, 'error(timeout/idle) close', 'also when all are overdue';
};

each_subject 'tune starts, moves and stops a timeout' => sub ($subject) {
    my ($near, $far) = $subject->start;
    expires_in($near->tune(idle_timeout => 10), $far, 10, 'idle', 'started');
    for my $seconds (5, 50) {
        ($near, $far) = $subject->start(idle_timeout => 10);
        expires_in($near->tune(idle_timeout => $seconds), $far, $seconds, 'idle', "moved to $seconds s");
    }
    ($near, $far) = $subject->start(idle_timeout => 10);
    never_expires($near->tune(idle_timeout => 0), $far, 'stopped');

    for my $operation (qw(read write)) {
        ($near, $far) = $subject->start("${operation}_timeout" => 10);
        stall($near, $far) if $operation eq 'write';
        elapse($far, 6);
        expires_in($near->tune("${operation}_timeout" => 10), $far, 10, $operation, "$operation restarted");
    }

    ($near, $far) = $subject->start(read_timeout => 10);
    elapse($far, 6);
    expires_in($near->tune(read_size => 10), $far, 4, 'read', 'another key restarts nothing');
};

each_subject 'there is one explicit deadline' => sub ($subject) {
    my ($near, $far) = $subject->start;
    is $near->set_deadline(after => 5, operation => 'first'), $near, 'set_deadline returns the object';
    same_time $near->deadline, now() + 5, 'deadline';
    is $near->deadline_operation, 'first', 'deadline_operation';
    is $near->clear_deadline,     $near,   'clear_deadline returns the object';
    is_deeply [$near->deadline, $near->deadline_operation], [undef, undef], 'cleared';
    never_expires($near, $far, 'for good');

    $near->set_deadline(after => 5, operation => 'replaced')
        ->set_deadline(after => 20, operation => 'second');
    expires_in($near, $far, 20, 'second');
    is $near->last_error->timeout, 20, 'the error has the duration';
};

each_subject 'at is absolute, also before attachment' => sub ($subject) {
    my $due = now() + 20;
    my ($near, $far) = $subject->make(deadline => { at => $due, operation => 'fixed' });
    same_time $near->deadline, $due, 'known at once';
    elapse($far, 15);
    $far->attach($near);
    expires_in($near, $far, 5, 'fixed');
    is $near->last_error->timeout, undef, 'the error has no duration';
    same_time $near->last_error->deadline, $due, 'but the time';
};

each_subject 'a deadline that is already due expires from the Loop' => sub ($subject) {
    for my $when ([after => 0], [at => 0], [at => now() - 1]) {
        my ($near, $far) = $subject->start;
        is $near->set_deadline(@$when, operation => 'due')->events, '', "$when->[0]: not in the call";
        $far->settle;
        is $near->events, 'error(timeout/due) close', 'but in a turn';
    }
};

each_subject 'a bad deadline is refused and leaves the old one' => sub ($subject) {
    my ($near, $far) = $subject->start(deadline => { after => 10, operation => 'old' });
    my @rows = (
        ['exactly one of after or at',           operation => 'x'],
        ['exactly one of after or at',           operation => 'x', after => 1, at    => 1],
        ['unknown deadline options',             operation => 'x', after => 1, bogus => 1],
        ['operation must be a non-empty string', after     => 1],
        map { ['operation must be a non-empty string', after => 1, operation => $_] } '',
        undef,
        [],
    );
    for my $key (qw(after at)) {
        push @rows, map { ['must be a non-negative number of seconds', operation => 'x', $key => $_] } -1,
            'soon', 'NaN', 9**9**9, [];
    }
    refused sub { $near->set_deadline(@$_[1 .. $#$_]) }, $_->[0] for @rows;
    expires_in($near, $far, 10, 'old');
    ($near, $far) = $subject->start;
    $near->close;
    refused sub { $near->set_deadline(after => 1, operation => 'x') }, 'stream is closed';
    refused sub { $near->clear_deadline },                             'stream is closed';
};

each_subject 'deadlines take one heap entry an object, and no descriptor' => ['plain'] => sub ($subject) {
    my ($first, $far) = $subject->start(idle_timeout => 10);
    my @others = map { [$subject->start(beside => $far)] } 1 .. 5;
    $far->settle;
    my $descriptors = fd_count();
    $_->[0]->tune(map { $_ => 10 } @TIMEOUTS)->set_deadline(after => 5, operation => 'x') for @others;
    $far->settle;
    is fd_count(),                             $descriptors, 'descriptors';
    is $far->loop->resources->{active_timers}, 6,            'entries';
    is $far->loop->count,                      6,            'which are not resources';
};

undef $clock;

each_subject 'in real time, a timeout wakes the Loop and is never early' => sub ($subject) {
    my ($near, $far) = $subject->start(on_close => sub ($self) { $self->loop->stop });
    my $began = now();
    $near->tune(read_timeout => 0.05);
    $far->loop->run_for(30);
    is $near->events, 'error(timeout/read)', 'expired';
    cmp_ok now() - $began, '>=', 0.05, 'not early';
    cmp_ok now() - $began, '<',  30,   'and not by the end of the drive';
};

done_testing;

#!perl
use v5.36;

use lib 't/lib';
use Test::More;

use Errno      qw(EPIPE);
use Fcntl      qw(O_NONBLOCK O_RDONLY O_RDWR O_WRONLY);
use File::Temp ();
use POSIX      qw(mkfifo);

use Linux::Event::Test::Clock;
use Local::Subjects qw(LINES each_subject subject);
use Local::Test     qw(loop_sleeps read_available refused wait_for);

# A Pipe or TTY with just one of the subject's two handles.
sub one_way ($subject, $option, $class, %options) {
    my $far  = $subject->far;
    my %near = $far->near_options;
    delete $near{ $option eq 'read_fh' ? 'write_fh' : 'read_fh' };
    return ($class->new(%near, loop => $far->loop, %options), $far);
}

sub each_split ($promise, $test) { each_subject $promise => ['split'] => $test }

sub new_fifo () {
    state $directory = File::Temp->newdir;
    state $count     = 0;
    my $path = "$directory/" . $count++;
    mkfifo $path, 0600 or die "mkfifo: $!";    ## no critic (ProhibitLeadingZeros)
    return $path;
}

sub open_fifo ($path, $mode) {
    sysopen my $handle, $path, $mode | O_NONBLOCK or die "$path: $!";
    return $handle;
}

each_split 'a read-only object closes right after on_eof' => sub ($subject) {
    my ($near, $far) = one_way($subject, read_fh => $subject->class(LINES));
    is join(' ', grep { $near->$_ } qw(has_read has_write is_read_closed is_write_ended)),
        'has_read is_write_ended',
        'predicates';
    is_deeply [map { $near->$_ } qw(fh write_fh write_fd)], [undef, undef, undef], 'no write handle';
    refused sub { $near->$_('x') }, 'no writable side' for qw(write send);
    is $near->end->close_write->state, 'active', 'ending its output does nothing';
    $far->send("a\n");
    $far->finish;
    $far->turn_until(sub { $near->count('eof') });
    is $near->events, 'message(a) eof close', 'in order';
};

each_split 'a write-only object needs no input callback, and closes when end completes' => sub ($subject) {
    my ($near, $far) = one_way($subject, write_fh => $subject->class(methods => { on_data => undef }));
    is join(' ', grep { $near->$_ } qw(has_read has_write is_read_closed is_read_eof is_write_ended)),
        'has_write is_read_closed', 'predicates';
    is_deeply [map { $near->$_ } qw(fh read_fh read_fd)], [undef, undef, undef], 'no read handle';
    refused sub { $near->$_ }, 'no readable side' for qw(pause_read resume_read);
    is $near->close_read->state, 'active', 'close_read does nothing';

    my $bytes = '0123456789' x 30_000;
    is $near->end($bytes)->state, 'active', 'active while the queue drains';
    ok $far->expect_eof eq $bytes, 'everything arrives';
    is $near->events, 'close', 'then it closes';
};

each_split 'finishing the only direction closes inside the call' => sub ($subject) {
    for my $row ([read_fh => 'close_read'], [write_fh => 'end'], [write_fh => 'close_write']) {
        my ($option, $method) = @$row;
        my ($near,   $far)    = one_way($subject, $option, $subject->class);
        is $near->$method->events, 'close', $method;
    }
};

each_split 'a write-only object learns that its reader has gone' => sub ($subject) {
    my ($near, $far) = one_way($subject, write_fh => $subject->class);
    $far->stop_reading;
    $far->turn_until(sub { $near->is_closed });
    is $near->events,            'error(io/write) close', 'with nothing queued';
    is $near->last_error->errno, EPIPE,                   'EPIPE';
};

each_split 'a write-only object has no read timeout' => sub ($subject) {
    my $clock = Linux::Event::Test::Clock->new;
    my ($near, $far) = one_way($subject, write_fh => $subject->class, read_timeout => 1, idle_timeout => 5);
    $clock->advance(6);
    $far->settle;
    is $near->events, 'error(timeout/idle) close', 'only the idle one expires';
};

each_split 'detach gives undef for a missing handle' => sub ($subject) {
    my ($near, $far) = one_way($subject, read_fh => $subject->class);
    is_deeply $near->detach, { read_fh => $far->near_read, write_fh => undef }, 'read-only';
    ($near, $far) = one_way($subject, write_fh => $subject->class);
    is_deeply $near->detach, { read_fh => undef, write_fh => $far->near_write }, 'write-only';
};

each_split 'a write-only object can change to a class with no input callback' => sub ($subject) {
    my ($near, $far) = one_way($subject, write_fh => $subject->class);
    $near->transition_to($subject->class(LINES, bare => 1))->send('framed');
    is $far->expect(7), "framed\n", 'and use its framer';
};

my $class = subject('two pipes')->class;

subtest 'one FIFO handle serves both directions, and stays open at end' => sub {
    for my $options (['fh'], ['read_fh', 'write_fh']) {
        my ($loop, $path) = (Linux::Event::Loop->new, new_fifo());
        my $handle = open_fifo($path, O_RDWR);
        my $near   = $class->new(loop => $loop, map { $_ => $handle } @$options);
        is $near->fh, $handle, "@$options: fh";
        $near->end('to itself');
        wait_for($loop, sub { $near->input });
        is $near->write_fh, $handle, 'the handle is kept';
        syswrite open_fifo($path, O_WRONLY), 'from another';
        wait_for($loop, sub { $near->count('data') == 2 });
        is $near->close_read->events, 'data(to itself) data(from another) close',
            'until both directions finish';
        is fileno $handle, undef, 'closed';
    }
};

subtest 'a FIFO waits for its first writer' => sub {
    my ($loop, $path) = (Linux::Event::Loop->new, new_fifo());
    my $near = $class->new(loop => $loop, read_fh => open_fifo($path, O_RDONLY));
    loop_sleeps($loop);
    is $near->events, '', 'no EOF yet';
    syswrite open_fifo($path, O_WRONLY), 'x';
    wait_for($loop, sub { $near->is_closed });
    is $near->events, 'data(x) eof close', 'then its bytes and EOF';
};

subtest 'a glob and an IO object are handles too' => sub {
    for my $form (sub ($handle) { *$handle }, sub ($handle) { *$handle{IO} }) {
        pipe my $read_end, my $write_end or die "pipe: $!";
        $class->new(write_fh => $form->($write_end))->end('x');
        is read_available($read_end), 'x',   'written';
        is fileno $write_end,         undef, 'and closed';
    }
};

each_split 'a hang-up of paused input does not break output that waits' => sub ($subject) {
    my ($near, $far) = $subject->start;
    $near->pause_read->write('x' x 3_000_000);
    $far->finish;
    $far->loop->run_for(0.02);
    is $near->events, '', 'no error';
};

done_testing;

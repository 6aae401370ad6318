#!/usr/bin/env perl
use v5.36;
use lib 't/lib';

use Fcntl        qw(F_GETFD F_GETFL);
use Local::Loop  qw(guard holding ready_pair);
use Local::Test  qw(loop_sleeps refused unix_pair);
use POSIX        ();
use Scalar::Util qw(weaken);
use Test::More;

my @log;

sub logging (@names) {
    map {
        my $name = $_;
        $name => sub (@) { push @log, $name }
    } @names;
}

sub turn_log ($loop) {
    @log = ();
    $loop->poll;
    return "@log";
}

sub accessors ($watch) {
    [map { scalar $watch->$_ } qw(fd fh data loop lean)];
}
my $INERT = [-1, undef, undef, undef, 0];

subtest 'three ways to register' => sub {
    my $loop = Linux::Event::Loop->new;
    my ($near, $far) = ready_pair();
    my $fd = fileno $near;
    for my $case (
        ['watch fh',         $near, watch    => fh => $near],
        ['watch fd',         undef, watch    => fd => $fd],
        ['watch fd as text', undef, watch    => fd => "$fd"],
        ['watch_fd',         undef, watch_fd => $fd],
        ['watch_fd with fh', $far,  watch_fd => $fd, fh => $far],
        )
    {
        my ($name, $fh, $method, @target) = @$case;
        my @arguments;
        my $watch = $loop->$method(@target, data => 'mine', read => sub (@given) { @arguments = @given });
        is_deeply accessors($watch), [$fd, $fh, 'mine', $loop, 0], "$name: accessors";
        $loop->poll;
        is "@arguments", "$watch", 'the callback gets the registration';
        is_deeply [$watch->cancel],  [],     'cancel returns nothing';
        is_deeply accessors($watch), $INERT, 'and leaves it inert';
    }
};

subtest 'interest' => sub {
    my $loop = Linux::Event::Loop->new;
    my ($near, $far) = ready_pair();
    my $watch = $loop->watch(fh => $near, logging(qw(read write error)));
    is turn_log($loop), 'read write', 'callbacks turn it on';
    is turn_log($loop), 'read write', 'level-triggered';
    for my $step (
        [disable_write => 'read'],
        [disable_read  => ''],
        [enable_write  => 'write'],
        [enable_read   => 'read write']
        )
    {
        my ($method, $expected) = @$step;
        is_deeply [map { $watch->$method } 1 .. 2], [], "$method is repeatable and returns nothing";
        is turn_log($loop), $expected, 'and takes effect';
    }
    $watch->disable_read;
    $watch->disable_write;
    shutdown $far, 1;
    is turn_log($loop), 'error', 'a half-close is reported whatever the interest';
    $watch->enable_read;
    $watch->enable_write;
    is turn_log($loop), 'error read write', 'in this order';
};

subtest 'callbacks are optional' => sub {
    my $loop = Linux::Event::Loop->new;
    my ($near, $far) = ready_pair();
    my $watch = $loop->watch(fh => $near, read => undef, write => undef, error => undef);
    is $loop->poll, 0, 'undef turns nothing on';
    $watch->enable_read;
    is turn_log($loop), '', 'and interest without a callback is harmless';
};

subtest 'a hang-up without input' => sub {
    my $loop = Linux::Event::Loop->new;
    pipe my $reader, my $writer or die "pipe: $!";
    close $writer;
    $loop->watch(fh => $reader, logging(qw(read error)));
    is turn_log($loop), 'error', 'calls error and not read';
    my $watch = $loop->watch(fh => $reader, logging(qw(read write)));
    is turn_log($loop), 'read', 'without error, read';
    $watch->disable_read;
    is turn_log($loop), 'write', 'without reading, write';
    $watch->disable_write;
    is turn_log($loop), '', 'otherwise nothing';
    loop_sleeps $loop;
    $watch->enable_read;
    is turn_log($loop), 'read', 'until the interest changes';
};

subtest 'a pipe without a reader is an error' => sub {
    my $loop = Linux::Event::Loop->new;
    pipe my $reader, my $writer or die "pipe: $!";
    $loop->watch(fh => $writer, logging('error'));
    is turn_log($loop), '', 'not before';
    close $reader;
    is turn_log($loop), 'error', 'but after';
};

subtest 'no_args and lean' => sub {
    my $loop = Linux::Event::Loop->new;
    my ($near, $far) = ready_pair();
    my $fd = fileno $near;
    for my $case (
        [[no_args => 1],            0, [$fd, $near, 'mine', $loop, 0]],
        [[lean    => 1],            1, [$fd, $near, 'mine', $loop, 0]],
        [[no_args => 1, lean => 1], 0, [$fd, undef, undef,  undef, 1]],
        )
    {
        my ($options, $expected_count, $accessors) = @$case;
        my $count;
        my $watch =
            $loop->watch(fh => $near, data => 'mine', @$options, read => sub (@given) { $count = @given });
        $loop->poll;
        is $count, $expected_count, "@$options: arguments";
        is_deeply accessors($watch), $accessors, 'accessors';
    }
    my $freed = 0;
    $loop->watch(fh => $near, no_args => 1, lean => 1, data => guard(sub { $freed++ }));
    is $freed, 1, 'lean does not retain data';
};

subtest 'edge_triggered' => sub {
    my $loop = Linux::Event::Loop->new;
    my ($near, $far) = ready_pair();
    $loop->watch(fh => $near, edge_triggered => 1, logging('read'));
    is turn_log($loop), 'read', 'once';
    is turn_log($loop), '',     'not again for the same input';
    syswrite $far, 'y';
    is turn_log($loop), 'read', 'again for new input';
};

subtest 'oneshot' => sub {
    my $loop = Linux::Event::Loop->new;
    my ($near, $far) = ready_pair();
    for my $direction (qw(read write)) {
        my $watch = $loop->watch(fh => $near, oneshot => 1, logging($direction));
        is turn_log($loop), $direction, "$direction once";
        syswrite $far, 'y';
        is turn_log($loop), '',           'then silent';
        is $watch->fd,      fileno $near, 'but registered';
        $watch->can("enable_$direction")->($watch);
        is turn_log($loop), $direction, 'enabling re-arms it';
        is turn_log($loop), '',         'for one event';
    }
};

subtest 'the descriptor stays as it was' => sub {
    my $loop = Linux::Event::Loop->new;
    my ($near, $far) = ready_pair();
    my $flags  = sub { [map { fcntl $near, $_, 0 } F_GETFL, F_GETFD] };
    my $before = $flags->();
    my $watch  = $loop->watch(fh => $near, logging('read'));
    $loop->poll;
    is_deeply $flags->(), $before, 'while watched';
    $watch->cancel;
    is_deeply $flags->(), $before, 'and afterwards';
};

subtest 'ending releases callbacks, fh and data' => sub {
    my %end = (
        cancel     => sub ($loop, $watch) { $watch->cancel },
        unwatch_fd => sub ($loop, $watch) { $loop->unwatch_fd($watch->fd) },
        replacing  => sub ($loop, $watch) { $loop->watch(fd => $watch->fd) },
    );
    for my $how (sort keys %end) {
        for my $inside (0, 1) {
            my $loop = Linux::Event::Loop->new;
            my ($near, $far) = ready_pair();
            my ($freed, $seen, $fd) = (0, undef, fileno $near);
            my $read = sub ($watch) {
                $end{$how}->($loop, $watch);
                $seen = [$watch->fd, fileno $watch->fh, ref $watch->data, $freed];
            };
            my $watch = $loop->watch(
                fh    => $near,
                data  => guard(sub { $freed++ }),
                read  => holding(\$freed, $read),
                write => holding(\$freed, sub (@) { fail 'the rest of the event is suppressed' }),
                error => holding(\$freed),
            );
            weaken $near;
            ok $near, "$how: fh is held";
            $inside ? $loop->poll : $end{$how}->($loop, $watch);
            is_deeply $seen, [$fd, $fd, 'Local::Loop::Guard', 0], 'its own callback can still read them'
                if $inside;
            is_deeply [$freed, $near],   [4, undef], 'all are released';
            is_deeply accessors($watch), $INERT,     'the handle is inert';
        }
    }
};

subtest 'a second watch replaces the first' => sub {
    my $loop = Linux::Event::Loop->new;
    my ($near, $far) = ready_pair();
    my $first = $loop->watch(fh => $near, logging('write'));
    $loop->watch(fd => fileno $near, logging('read'));
    is turn_log($loop), 'read', 'only the second is called';
    is_deeply [map { $first->$_ } qw(disable_read enable_write disable_write enable_read cancel)], [],
        'the first has inert methods';
    is turn_log($loop), 'read', 'which do not reach the second';
};

subtest 'also when the number was closed and reused' => sub {
    my $loop = Linux::Event::Loop->new;
    my ($old, $old_far) = unix_pair();
    my ($new, $new_far) = ready_pair();
    my $first = $loop->watch(fd => fileno $old, logging('write'));
    POSIX::dup2(fileno $new, fileno $old) or die "dup2: $!";
    $loop->watch(fd => fileno $old, logging('read'));
    is turn_log($loop), 'read', 'the new file is watched';
    is $first->fd,      -1,     'the old handle is inert';
};

subtest 'two Loops watch one descriptor' => sub {
    my ($one,  $two) = map { Linux::Event::Loop->new } 1 .. 2;
    my ($near, $far) = ready_pair();
    $_->watch(fh => $near, logging('read')) for $one, $two;
    is_deeply [map { $one->unwatch_fd($_) } fileno $near, fileno $near, 2147483647], [],
        'unwatch_fd returns nothing, registered or not';
    is_deeply [map { turn_log($_) } $one, $two], ['', 'read'], 'each has its own registration';
};

package Local::TiedHandle {
    sub TIEHANDLE ($class, $fd) { bless \$fd, $class }
    sub FILENO    ($self)       { $$self }
}

subtest 'a tied handle is asked for its descriptor' => sub {
    my $loop = Linux::Event::Loop->new;
    my ($near,  $far)       = ready_pair();
    my ($quiet, $quiet_far) = unix_pair();
    tie *$quiet, 'Local::TiedHandle', fileno $near;
    my $watch = $loop->watch(fh => $quiet, logging('read'));
    is_deeply [turn_log($loop), $watch->fh], ['read', $quiet], 'by watch';
    $watch->cancel;
    $loop->io($quiet, 'r', (logging('io'))[1]);
    is turn_log($loop), 'io', 'and by io';
};

subtest 'options are read as a hash would be' => sub {
    my $loop = Linux::Event::Loop->new;
    my ($near, $far) = ready_pair();
    my $watch =
        $loop->watch(fh => $far, fh => $near, read => 'no sub', logging(qw(write read)), write => undef);
    is_deeply [turn_log($loop), $watch->fd], ['read', fileno $near], 'the later of two pairs counts';
    refused sub { $loop->watch(fh => $near, read => 'no sub') }, 'read must be a coderef';
};

subtest 'refusals' => sub {
    my $loop = Linux::Event::Loop->new;
    my ($near, $far) = ready_pair();
    my $fd = fileno $near;
    $loop->watch(fh => $near, logging('read'));

    refused sub { $loop->watch(@$_) }, 'exactly one of fh or fd'
        for [], [read => sub { }], [fh => $near, fd => $fd], [fh => $near, 'read'];
    refused sub { $loop->watch(fh => $near, colour => 1) }, qr/unknown watch option.*['"]colour['"]/;
    refused sub { $loop->watch_fd($fd, colour => 1) },      qr/unknown watch_fd option.*['"]colour['"]/;
    for my $bad (undef, \1, -1, 1.5, 'three', '', '3x', 2147483648, 'NaN') {
        my $name = $bad // 'undef';
        refused sub { $loop->watch(fd => $bad) }, 'non-negative integer', "watch fd $name";
        refused sub { $loop->watch_fd($bad) },    'non-negative integer', "watch_fd $name";
        refused sub { $loop->unwatch_fd($bad) },  'non-negative integer', "unwatch_fd $name";
    }
    my ($closed) = unix_pair();
    close $closed;
    open my $in_memory, '<', \'text' or die "open: $!";
    refused sub { $loop->watch(fh => $_) }, 'no file descriptor'          for $closed, $in_memory;
    refused sub { $loop->watch(fd => $_) }, POSIX::strerror(POSIX::EBADF) for 900,     2147483647;

    is turn_log($loop),                          'read', 'the registration was not replaced';
    is $loop->resources->{public_registrations}, 1,      'and none was added';
};

done_testing;

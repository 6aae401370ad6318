package Local::Resources;

# Every type of resource, as rows for the tests that hold for all of them.
#
#   type, title  its names in `census` and in messages
#   class
#   make         ($log, %options): returns the object, and what must stay open beside it.
#                $log->(@names) gives options for callbacks that record their names.
#   poke         ($object, $beside): causes the callback named by `answer`
#   active       its state when attached
#   end          the method and arguments that make it terminal, at once or soon
#   lists        the lists of a managed fork that take it
#   left, moved  its state when a managed fork leaves it out, or moves it away

use v5.36;

use Exporter   qw(import);
use File::Temp ();
use IO::Socket::INET;
use Local::Test qw(unix_pair wait_for);
use Test::More;

our @EXPORT_OK = qw(answers each_resource finish probe resource resources);

sub _write ($, $handle) { syswrite $handle, 'x' or die "write: $!" }

my @BYTES = qw(on_data on_eof on_error on_close);
my @ROWS  = (
    {
        type   => 'pipe',
        class  => 'IO::Pipe',
        answer => 'on_data',
        poke   => \&_write,
        make   => sub ($class, $log, %options) {
            pipe my $reader, my $writer or die "pipe: $!";
            return ($class->new(read_fh => $reader, $log->(@BYTES), %options), $writer);
        },
    },
    {
        type   => 'tty',
        title  => 'TTY',
        class  => 'IO::TTY',
        answer => 'on_data',
        poke   => \&_write,                        # a new terminal echoes
        make   => sub ($class, $log, %options) {
            open my $master, '+<', '/dev/ptmx' or die "/dev/ptmx: $!";
            return ($class->new(fh => $master, $log->(@BYTES), %options), $master);
        },
    },
    {
        type   => 'stream',
        class  => 'IO::Sock::Stream',
        lists  => ['move'],
        answer => 'on_data',
        poke   => \&_write,
        make   => sub ($class, $log, %options) {
            my ($near, $far) = unix_pair();
            return ($class->new(fh => $near, $log->(@BYTES), %options), $far);
        },
    },
    {
        type   => 'listener',
        class  => 'IO::Sock::Listener',
        active => 'listening',
        lists  => [qw(share move)],
        answer => 'on_accept',
        poke   => sub ($listener, $clients) {
            push @$clients, IO::Socket::INET->new('127.0.0.1:' . $listener->port) // die "connect: $@";
        },
        make => sub ($class, $log, %options) {
            my @recipe = (stream => { on_data => sub { }, on_ready => sub ($stream) { $stream->close } });
            return ($class->new(host => '127.0.0.1', port => 0, @recipe, $log->('on_accept'), %options), []);
        },
    },
    {
        type   => 'dgram',
        title  => 'Datagram',
        class  => 'IO::Sock::Dgram',
        answer => 'on_datagram',
        poke   => \&_write,
        make   => sub ($class, $log, %options) {
            my @callbacks = $log->(qw(on_datagram on_error on_close));
            my $dgram     = $class->new(host => '127.0.0.1', port => 0, @callbacks, %options);
            my @peer      = (Proto => 'udp', PeerAddr => '127.0.0.1', PeerPort => $dgram->local->port);
            return ($dgram, IO::Socket::INET->new(@peer) // die "connect: $@");
        },
    },
    {
        type   => 'timer',
        class  => 'Kernel::Timer',
        end    => ['cancel'],
        lists  => [qw(clone move)],
        left   => 'cancelled',
        moved  => 'cancelled',
        answer => 'on_timer',
        poke   => sub ($timer, $) { $timer->reschedule(after => 0, every => 3600) },
        make   => sub ($class, $log, %options) { $class->new(every => 3600, $log->('on_timer'), %options) },
    },
    {
        type   => 'signal',
        class  => 'Kernel::Signal',
        end    => ['cancel'],
        left   => 'cancelled',
        answer => 'on_signal',
        poke   => sub ($signal, $) { kill $signal->signals->[0], $$ },
        make   =>
            sub ($class, $log, %options) { $class->new(signals => 'USR1', $log->('on_signal'), %options) },
    },
    {
        type   => 'event',
        class  => 'Kernel::Event',
        end    => ['cancel'],
        answer => 'on_event',
        poke   => sub ($event, $) { $event->signal },
        make   => sub ($class, $log, %options) { $class->new($log->('on_event'), %options) },
    },
    {
        type   => 'inotify',
        class  => 'Kernel::Inotify',
        lists  => [qw(clone move)],
        answer => 'on_attrib',
        poke   => sub ($, $directory) { chmod 0700, "$directory" or die "chmod: $!" },
        make   => sub ($class, $log, %options) {
            my ($inotify, $directory) = ($class->new($log->('on_error'), %options), File::Temp->newdir);
            $inotify->watch("$directory", $log->(qw(on_attrib on_ignored)));
            return ($inotify, $directory);
        },
    },
    {
        type   => 'process',
        class  => 'Kernel::Process',
        active => 'running',
        end    => [signal => 'KILL'],
        answer => 'on_stdout',
        poke   => sub ($process, $) { $process->write_stdin('x') },
        make   => sub ($class,   $log, %options) {
            my @callbacks = $log->(qw(on_stdout on_stdout_eof on_error on_exit));
            return $class->spawn(command => ['cat'], stdin => 'pipe', stdout => 'pipe', @callbacks, %options);
        },
    },
);

my %DEFAULT = (active => 'active', end => ['close'], lists => [], left => 'not_inherited', moved => 'moved');
for my $row (@ROWS) {
    %$row = (%DEFAULT, title => ucfirst $row->{type}, %$row, class => "Linux::Event::$row->{class}");
}
@ROWS = grep { $_->{type} ne 'tty' } @ROWS if !-w '/dev/ptmx';
require($_->{class} =~ s{::}{/}gr . '.pm') for @ROWS;

sub resources () { @ROWS }

sub resource ($type) {
    (grep { $_->{type} eq $type } @ROWS)[0];
}

# One subtest for the promise, which calls the code with each row.
sub each_resource ($promise, $code) {
    local $Test::Builder::Level = $Test::Builder::Level + 1;
    return subtest $promise => sub { $code->($_) for resources() };
}

# A new object of the row's type, as { row, object, beside, calls }.
sub probe ($row, %options) {
    my @calls;
    my $log = sub (@names) {
        map {
            my $name = $_;
            ($name => sub (@) { push @calls, $name })
        } @names;
    };
    my ($object, $beside) = $row->{make}->($row->{class}, $log, %options);
    return { row => $row, object => $object, beside => $beside, calls => \@calls };
}

# Pokes the object, and returns the callbacks that have run once it has answered.
sub answers ($loop, $probe) {
    my ($row, $calls) = $probe->@{qw(row calls)};
    $row->{poke}->($probe->@{qw(object beside)});
    wait_for $loop, sub {
        grep { $_ eq $row->{answer} } @$calls;
    };
    return join ' ', splice @$calls;
}

sub finish ($loop, $probe) {
    my ($method, @arguments) = $probe->{row}{end}->@*;
    $probe->{object}->$method(@arguments);
    wait_for $loop, sub { $probe->{object}->is_terminal };
}

1;

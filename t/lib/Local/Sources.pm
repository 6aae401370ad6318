package Local::Sources;

# Every kind of callback that a Loop dispatches, as rows for the tests that hold for all of them.
#
#   name      for test names
#   callback  its name in a stall report
#   start     ($loop, $code): attaches an object and causes one call of $code, with the library's @_;
#             returns a probe, { object => ..., peer => what must stay open }
#   end       the object's method that ends it
#   again     ($probe): causes one more call; absent if there can be only one
#   owns      the object closes a descriptor of its own when it ends
#   bare      the callback does not get the object as its first argument
#   nested    it belongs to another object, which stays attached when it ends
#   alone     only one Loop of a process can have it
#   wraps     an exception leaves the driver inside another message

use v5.36;

use Exporter   qw(import);
use File::Temp ();
use IO::Socket::INET;
use Linux::Event::IO::Sock::Dgram;
use Linux::Event::Kernel::Event;
use Linux::Event::Kernel::Inotify;
use Linux::Event::Kernel::Signal;
use Linux::Event::IO::Pipe;
use Socket qw(AF_UNIX SOCK_DGRAM);
use Linux::Event::IO::Sock::Listener;
use Linux::Event::IO::Sock::Stream;
use Local::Loop qw(ready_pair timer);
use Local::Test qw(read_available unix_pair);
use Test::More;

our @EXPORT_OK = qw(client_of each_source line_stream listener sources stream);

# Not an object, whose copy in a thread would delete the directory as the thread ends.
my $SCRATCH = File::Temp::tempdir(CLEANUP => 1);

package Local::Sources::Lines {
    use parent -norequire, 'Linux::Event::IO::Sock::Stream';
    use Linux::Event::Framer 'Delimiter', "\n";
}

sub stream ($loop, $socket, %options) {
    Linux::Event::IO::Sock::Stream->new(loop => $loop, fh => $socket, on_data => sub { }, %options);
}

sub line_stream ($loop, $socket, %options) {
    Local::Sources::Lines->new(loop => $loop, fh => $socket, %options);
}

sub listener ($loop, %options) {
    my @address = $options{unix} ? () : (host => '127.0.0.1', port => 0);
    Linux::Event::IO::Sock::Listener->new(
        loop => $loop,
        @address,
        stream => { on_data => sub { } },
        %options
    );
}

sub client_of ($listener) {
    local $@ = undef;
    IO::Socket::INET->new(PeerAddr => '127.0.0.1', PeerPort => $listener->port) or die "connect: $@";
}

sub _send_line ($probe) { syswrite $probe->{peer}, "x\n" or die "write: $!" }
sub _connect ($probe) { push $probe->{peer}->@*, client_of($probe->{object}) }

# Rows whose event is input on a socket. $attach gets ($loop, $socket, $code).
sub _on_input ($attach) {
    my $start = sub ($loop, $code) {
        my ($near, $far) = unix_pair();
        my $probe = { object => $attach->($loop, $near, $code), peer => $far };
        _send_line($probe);
        return $probe;
    };
    return (start => $start, again => \&_send_line);
}

sub _consuming ($socket, $code) {
    return sub { read_available($socket); &$code };
}

sub _on_connection ($options_for) {
    my $start = sub ($loop, $code) {
        my $probe = { object => listener($loop, $options_for->($code)), peer => [] };
        _connect($probe);
        return $probe;
    };
    return (start => $start, again => \&_connect, end => 'close', owns => 1);
}

sub _stream_row ($callback, $prepare) {
    my $start = sub ($loop, $code) {
        my ($near, $far) = unix_pair();
        my $stream = stream($loop, $near, $callback => $code);
        $prepare->($stream, $far);
        return { object => $stream, peer => $far };
    };
    return { name => "Stream $callback", callback => $callback, start => $start, end => 'close', owns => 1 };
}

sub _expire ($stream, $) { $stream->set_deadline(after => 0, operation => 'test') }

sub _block_then_empty ($stream, $far) {
    $stream->tune(high_watermark => 1, low_watermark => 0);
    1 while $stream->write('x' x 1024);
    read_available($far);
}

my @SOURCES = (
    {
        name     => 'one-shot Timer',
        callback => 'on_timer',
        end      => 'cancel',
        start    => sub ($loop, $code) { +{ object => timer($loop, $code) } },
    },
    {
        name     => 'repeating Timer',
        callback => 'on_timer',
        end      => 'cancel',
        start    => sub ($loop, $code) { +{ object => timer($loop, $code, after => 0, every => 3600) } },
        again    => sub ($probe) { $probe->{object}->reschedule(after => 0, every => 3600) },
    },
    {
        name     => 'defer',
        callback => 'defer',
        end      => 'cancel',
        bare     => 1,
        start    => sub ($loop, $code) { +{ object => $loop->defer($code) } },
    },
    {
        name     => 'watch read',
        callback => 'read',
        end      => 'cancel',
        _on_input(sub ($loop, $fh, $code) { $loop->watch(fh => $fh, read => _consuming($fh, $code)) }),
    },
    {
        name     => 'watch write',
        callback => 'write',
        end      => 'cancel',
        again    => sub ($probe) { $probe->{object}->enable_write },
        start    => sub ($loop, $code) {
            my ($near, $far) = unix_pair();
            return { object => $loop->watch(fh => $near, oneshot => 1, write => $code), peer => $far };
        },
    },
    {
        name     => 'watch error',
        callback => 'error',
        end      => 'cancel',
        start    => sub ($loop, $code) {
            my ($near) = unix_pair();
            return { object => $loop->watch(fh => $near, oneshot => 1, error => $code) };
        },
    },
    {
        name     => 'io',
        callback => 'io',
        end      => 'cancel',
        _on_input(sub ($loop, $fh, $code) { $loop->io($fh, 'r', _consuming($fh, $code)) }),
    },
    {
        name     => 'Stream on_data',
        callback => 'on_data',
        end      => 'close',
        owns     => 1,
        _on_input(sub ($loop, $fh, $code) { stream($loop, $fh, on_data => $code) }),
    },
    {
        name     => 'Stream on_message',
        callback => 'on_message',
        end      => 'close',
        owns     => 1,
        _on_input(sub ($loop, $fh, $code) { line_stream($loop, $fh, on_message => $code) }),
    },
    _stream_row(on_eof   => sub ($, $far) { shutdown $far, 1 }),
    _stream_row(on_drain => \&_block_then_empty),
    _stream_row(on_error => \&_expire),
    _stream_row(on_close => \&_expire),
    {
        name     => 'Listener on_accept',
        callback => 'on_accept',
        wraps    => 1,
        _on_connection(sub ($code) { (on_accept => $code) }),
    },
    {
        name     => 'accepted Stream on_ready',
        callback => 'on_ready',
        bare     => 1,
        _on_connection(sub ($code) { (stream => { on_data => sub { }, on_ready => $code }) }),
    },
    {
        name     => 'Dgram',
        callback => 'on_datagram',
        end      => 'close',
        owns     => 1,
        again    => \&_send_line,
        start    => sub ($loop, $code) {
            socketpair my $near, my $far, AF_UNIX, SOCK_DGRAM, 0 or die "socketpair: $!";
            my @options = (loop => $loop, fh => $near, owns_socket => 1, on_datagram => $code);
            _send_line(my $probe = { object => Linux::Event::IO::Sock::Dgram->new(@options), peer => $far });
            return $probe;
        },
    },
    {
        name     => 'Event',
        callback => 'on_event',
        end      => 'cancel',
        owns     => 1,
        again    => sub ($probe) { $probe->{object}->signal },
        start    => sub ($loop, $code) {
            return { object => Linux::Event::Kernel::Event->new(loop => $loop, on_event => $code)->signal };
        },
    },
    {
        name     => 'Inotify Watch',
        callback => 'on_attrib',
        nested   => 1,
        end      => 'cancel',
        bare     => 1,
        again    => sub ($probe) { chmod 0700, $probe->{peer} or die "chmod: $!" },
        start    => sub ($loop, $code) {
            my $directory = File::Temp::tempdir(DIR => $SCRATCH);
            my $watch =
                Linux::Event::Kernel::Inotify->new(loop => $loop)->watch("$directory", on_attrib => $code);
            chmod 0700, $directory or die "chmod: $!";
            return { object => $watch, peer => $directory };
        },
    },
    {
        name     => 'Pipe on_data',
        callback => 'on_data',
        end      => 'close',
        owns     => 1,
        again    => \&_send_line,
        start    => sub ($loop, $code) {
            pipe my $reader, my $writer or die "pipe: $!";
            syswrite $writer, 'x';
            return {
                object => Linux::Event::IO::Pipe->new(loop => $loop, read_fh => $reader, on_data => $code),
                peer   => $writer
            };
        },
    },
    {
        name     => 'Signal',
        callback => 'on_signal',
        alone    => 1,
        end      => 'cancel',
        again    => sub ($) { kill WINCH => $$ },
        start    => sub ($loop, $code) {
            my $signal =
                Linux::Event::Kernel::Signal->new(loop => $loop, signals => 'WINCH', on_signal => $code);
            kill WINCH => $$;
            return { object => $signal };
        },
    },
);

# Those that can be started together, and on several Loops.
sub sources () {
    grep { !$_->{alone} } @SOURCES;
}

# One subtest for the promise, which calls the code with each row.
sub each_source ($promise, $code) {
    local $Test::Builder::Level = $Test::Builder::Level + 1;
    return subtest $promise => sub { $code->($_) for @SOURCES };
}

1;

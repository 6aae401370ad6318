package Bench::Native;

# The jobs of Bench::Frameworks, with this library's own classes.

use v5.36;

use Linux::Event::Loop;

package Bench::Native::Echo {
    use parent 'Linux::Event::IO::Sock::Stream';
    sub on_data ($self, $bytes) { $self->write($bytes) }
}

package Bench::Native::Lines {
    use parent 'Linux::Event::IO::Sock::Stream';
    use Linux::Event::Framer 'Delimiter', "\n";
    sub on_message ($self, $line) { $self->send($line) }
}

package Bench::Native::Timer {
    use parent 'Linux::Event::Kernel::Timer';
    sub on_timer ($self) { }
}

sub serve ($class, @sockets) {
    my $loop = Linux::Event::Loop->default;
    $class->new(loop => $loop, fh => $_) for @sockets;
    $loop->run;
}

sub adopt ($sockets, $on_data) {
    my $loop = Linux::Event::Loop->default;
    Linux::Event::IO::Sock::Stream->new(loop => $loop, fh => $_, on_data => $on_data)->close for @$sockets;
}

sub timer ($delay) { Bench::Native::Timer->new(loop => Linux::Event::Loop->default, after => $delay) }

sub churn ($delays) {
    my $loop = Linux::Event::Loop->default;
    Bench::Native::Timer->new(loop => $loop, after => $_)->cancel for @$delays;
}

1;

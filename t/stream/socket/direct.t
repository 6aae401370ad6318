#!/usr/bin/env perl
use v5.36;
use lib 't/lib';

# `new` and `connect` take a shorter way once they know a class. It must not show.

use Linux::Event::IO::Sock::Listener;
use Linux::Event::IO::Sock::Stream;
use Local::Test  qw(refused unix_pair wait_for);
use Scalar::Util qw(weaken);
use Test::More;

my $loop = Linux::Event::Loop->new;
my @calls;

package Old {
    use parent -norequire, 'Linux::Event::IO::Sock::Stream';
    sub on_data ($, $bytes) { push @calls, "old:$bytes" }
    sub on_close ($)        { push @calls, 'old:close' }
}

package New {
    use parent -norequire, 'Linux::Event::IO::Sock::Stream';
    sub on_data ($, $bytes) { push @calls, "new:$bytes" }
    sub on_close ($)        { push @calls, 'new:close' }
}

package Counting {
    use parent -norequire, 'Linux::Event::Loop';
    sub add ($self, $resource) { push @calls, 'add'; $self->SUPER::add($resource) }
}

sub adopt (@options) {
    my ($near, $far) = unix_pair();
    return (Old->new(loop => $loop, fh => $near, @options), $far);
}

sub calls_after ($stream, $far) {
    syswrite $far, 'x';
    wait_for($loop, sub { @calls });
    $stream->close;
    return join ' ', splice @calls;
}

is calls_after(adopt()), 'old:x old:close', "the methods serve, $_" for 'at first', 'and again';

subtest 'a callback that is given belongs to one object' => sub {
    my @one = adopt(on_data => sub ($, $bytes) { push @calls, "given:$bytes" });
    is calls_after(adopt()), 'old:x old:close',   'another has the method';
    is calls_after(@one),    'given:x old:close', 'it has its own';
};

subtest 'what was given outlasts a transition, even if it was the method' => sub {
    my ($stream, $far) = adopt(on_data => \&Old::on_data);
    is calls_after($stream->transition_to('New'), $far), 'old:x new:close';
};

subtest 'of two pairs with one name, the later counts' => sub {
    is calls_after(adopt(on_data => undef, on_data => \&New::on_data)), 'new:x old:close';
    refused sub { adopt(on_data => \&New::on_data, on_data => undef) }, 'on_data must be a coderef';
    is + (adopt(data => 1, data => 2, loop => undef))[0]->data, 2;
};

subtest 'the buffers of a handle are emptied first' => sub {
    my ($near, $far) = unix_pair();
    print {$near} 'held';
    my $stream = Old->new(loop => $loop, fh => $near);
    sysread $far, my $bytes, 10;
    is $bytes,                     'held';
    is calls_after($stream, $far), 'old:x old:close';
};

subtest 'an overridden add is called' => sub {
    my ($stream) = adopt(loop => my $counting = Counting->new);
    is_deeply [splice(@calls), $stream->state], [qw(add active)];
};

subtest 'connect refuses, warns and lets go as ever' => sub {
    my $listener =
        Linux::Event::IO::Sock::Listener->new(host => '127.0.0.1', port => 0, stream => { class => 'Old' });
    my @target = (host => '127.0.0.1', port => $listener->port);
    my $line   = __LINE__ + 1;
    refused sub { Old->connect(@target, colour => 1) }, qr/\Aconnect\(\): unknown .* line $line\.$/;

    local $SIG{__WARN__} = sub ($warning) { push @calls, $warning };
    Old->connect(@target);
    like shift @calls, qr/\Aconnect\(\): nothing will happen/, 'in void context';

    my $data   = [];
    my $stream = Old->connect(
        @target,
        loop     => $loop,
        data     => $data,
        on_ready => sub ($self) { $self->close if $data }
    );
    wait_for($loop, sub { $stream->is_closed });
    weaken($_) for $stream, my $weak = $data;
    undef $data;
    is_deeply [$stream, $weak], [undef, undef], 'the Stream and its data are freed';
};

done_testing;

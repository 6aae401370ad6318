package Linux::Event::IO::Sock::Stream;

use v5.36;

use parent 'Linux::Event::_Stream::Base';

use Fcntl     qw(F_GETFL O_ACCMODE O_WRONLY);
use Sub::Util qw(set_subname);
use Symbol    qw(qualify_to_ref);

use Linux::Event::Loop           ();
use Linux::Event::TLS            ();
use Linux::Event::_Core::Handles qw(descriptor_of open_descriptor);
use Linux::Event::_Core::Native
    qw(call call_runtime flush_output has_lost_handle hide_imports private_hash private_get);
use Linux::Event::_Core::Options     qw(pairs);
use Linux::Event::_Core::Refusal     qw(refuse);
use Linux::Event::_Stream::Construct ();
use Linux::Event::_Stream::Transport ();

our $VERSION = '0.300';

hide_imports();

*new     = \&Linux::Event::_Stream::Direct::new;
*connect = \&Linux::Event::_Stream::Direct::connect;

sub local ($self) { private_hash($self)->{local} //= call($self, 'stream.local') }
sub peer  ($self) { private_hash($self)->{peer}  //= call($self, 'stream.peer') }

sub detach ($self) { Linux::Event::_Stream::Base::detach($self)->{read_fh} }

sub sendfile ($self, $file = undef, @options) {
    my $range = pairs(@options);
    call_runtime('stream.check_sendfile', $range);
    my $fd = descriptor_of($file);
    refuse('source must be an open, readable handle')
        if !defined $fd || (fcntl($file, F_GETFL, 0) & O_ACCMODE) == O_WRONLY;
    flush_output($file) or refuse("cannot flush the source: $!");
    refuse('source must be a regular file') if !-f $file;

    my ($size, $offset) = (-s _ || 0, $range->{offset} // 0);
    my $length = $range->{length} // $size - $offset;
    refuse('range extends beyond the source file') if $offset > $size || $length > $size - $offset;
    return call($self, 'stream.fail_for_closed_handle')
        if has_lost_handle($self);
    return call($self, 'stream.sendfile', $fd, $offset, $length);
}

sub peer_credentials ($self) { call($self, 'stream.peer_credentials') }

sub send_handles ($self, $bytes = undef, @handles) {
    for my $handle (grep { defined descriptor_of($_) } @handles) {
        flush_output($handle) or refuse("cannot flush a handle: $!");
    }
    return call($self, 'stream.fail_for_closed_handle')
        if has_lost_handle($self);
    return call($self, 'stream.send_handles', $bytes, @handles);
}

sub take_handles ($self) {
    return map { open_descriptor(@$_) } call($self, 'stream.take_handles')->@*;
}

sub start_tls ($self, @options) {
    return $self if !call($self, 'stream.check_live');
    call($self, 'stream.check_upgrade');
    Linux::Event::_Stream::Transport::install($self,
        Linux::Event::_Stream::Transport::for_upgrade(pairs(@options)), 1);
    return $self;
}

sub selected_alpn    ($self) { _ask_transport($self, 'selected_alpn') }
sub tls_protocol     ($self) { _ask_transport($self, 'protocol') }
sub tls_cipher       ($self) { _ask_transport($self, 'cipher') }
sub tls_stats        ($self) { _ask_transport($self, 'stats') }
sub tls_server_name  ($self) { _ask_transport($self, 'server_name') }
sub peer_certificate ($self) { _ask_transport($self, 'peer_certificate') }

for my $option (call_runtime('stream_setup.socket_option_names')->@*) {
    my $accessor = sub ($self, @value) { call($self, 'stream.option', $option, @value) };
    *{ qualify_to_ref($option) } = set_subname $option, $accessor;
}

sub _ask_transport ($self, $question) {
    my $transport = private_get($self, 'transport') // return undef;
    return Linux::Event::TLS->can($question)->($transport);
}

1;

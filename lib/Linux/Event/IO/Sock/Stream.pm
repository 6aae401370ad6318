package Linux::Event::IO::Sock::Stream;

use v5.36;

use parent 'Linux::Event::_Stream::Base';

use Fcntl     qw(F_GETFL O_ACCMODE O_WRONLY);
use Sub::Util qw(set_subname);
use Symbol    qw(qualify_to_ref);

use Linux::Event::TLS               ();
use Linux::Event::_Options::Connect ();
use Linux::Event::_Core::Handles    qw(descriptor_of open_descriptor open_socket);
use Linux::Event::_Core::Native
    qw(call call_runtime create hide_imports private_hash private_get callback_meta);
use Linux::Event::_Core::Options     qw(anything check check_class_method non_negative pairs);
use Linux::Event::_Core::Refusal     qw(refuse);
use Linux::Event::_Options::Socket   qw(stream_rules);
use Linux::Event::_Stream::Transport ();

our $VERSION = '0.200';

my %SOCKET_OPTIONS = stream_rules();
my %RULES          = (Linux::Event::_Stream::Construct::rules(), %SOCKET_OPTIONS, transport => \&anything);
my %CONNECT_RULES  = (
    %RULES,
    Linux::Event::_Options::Connect::rules(),
    tls => \&Linux::Event::_Core::Options::hash_reference
);
my %NEW_RULES = (
    %RULES,
    Linux::Event::_Stream::Construct::handle_rules(),
    map { $_ => \&anything } qw(peer tls_role _accepted _retuned)
);

hide_imports();

sub new ($name, @options) {
    check_class_method($name);
    my $options = check(\%NEW_RULES, pairs(@options));
    my ($fh, $peer, $retuned) = $options->@{qw(fh peer _retuned)};
    my $fd = descriptor_of($fh) // refuse('a Stream requires fh, an open socket');
    refuse('a Stream does not accept read_fh or write_fh')
        if grep { defined $options->{$_} } qw(read_fh write_fh);

    # A peer may reset its connection before the Listener gets this far.
    $options->{packed_peer}  = $peer->sockaddr if $options->{_accepted} && $peer isa Linux::Event::Address;
    $options->{owns_handles} = 1;
    call_runtime('stream_setup.examine', { fd => $fd, peer => $options->{packed_peer} });

    my $class =
        $retuned && $retuned->{name} eq $name ? $retuned : Linux::Event::_Stream::Class->of($name, $options);
    my $transport = Linux::Event::_Stream::Transport::for_adoption($class, $options);
    return Linux::Event::_Stream::Construct::adopt(
        $class, $options, $fh, $fh,
        sub ($self) {
            private_hash($self)->{peer} = $peer if defined $peer;
            _configure_adopted($self, $class, $options);
            Linux::Event::_Stream::Transport::install($self, $transport, 0) if $transport;
        }
    );
}

sub connect ($name, @options) {
    check_class_method($name);
    my $options = check(\%CONNECT_RULES, pairs(@options));
    my $class   = Linux::Event::_Stream::Class->of($name, $options);
    my $given   = Linux::Event::_Stream::Construct::given_callbacks($options);
    my %request = (
        Linux::Event::_Options::Connect::request($options),
        _socket_options($class, $options),
        $options->%{@Linux::Event::_Stream::Class::TIMEOUTS},
        policy   => $class->{policy},
        has_hook => $class->{methods}{configure_socket} ? 1 : 0,
    );
    $class->check_callbacks($given);
    my $transport = Linux::Event::_Stream::Transport::for_connect($class, $options);
    $request{veto} = $class->input_complaint($given)
        // Linux::Event::_Stream::Transport::complaint($transport);

    my $self = create($name, stream => 'stream_setup.connect', \%request);
    $class->install_callbacks($self, $given);
    return Linux::Event::_Stream::Construct::finish(
        $self, $class, $options,
        sub ($) {
            Linux::Event::_Stream::Transport::install($self, $transport, 0) if $transport && !$request{veto};
        }
    );
}

sub local ($self) { private_hash($self)->{local} //= call($self, 'stream.local') }
sub peer  ($self) { private_hash($self)->{peer}  //= call($self, 'stream.peer') }

sub detach ($self) { Linux::Event::_Stream::Base::detach($self)->{read_fh} }

sub sendfile ($self, $file = undef, @options) {
    my $range = check({ offset => \&non_negative, length => \&non_negative }, pairs(@options));
    my $fd    = descriptor_of($file);
    refuse('source must be an open, readable handle')
        if !defined $fd || (fcntl($file, F_GETFL, 0) & O_ACCMODE) == O_WRONLY;
    Linux::Event::_Core::Native::flush_output($file) or refuse("cannot flush the source: $!");
    refuse('source must be a regular file') if !-f $file;

    my ($size, $offset) = (-s _ || 0, $range->{offset} // 0);
    my $length = $range->{length} // $size - $offset;
    refuse('range extends beyond the source file') if $offset > $size || $length > $size - $offset;
    return call($self, 'stream.fail_for_closed_handle')
        if Linux::Event::_Core::Native::has_lost_handle($self);
    return call($self, 'stream.sendfile', $fd, $offset, $length);
}

sub peer_credentials ($self) { call($self, 'stream.peer_credentials') }

sub send_handles ($self, $bytes = undef, @handles) {
    for my $handle (grep { defined descriptor_of($_) } @handles) {
        Linux::Event::_Core::Native::flush_output($handle) or refuse("cannot flush a handle: $!");
    }
    return call($self, 'stream.fail_for_closed_handle')
        if Linux::Event::_Core::Native::has_lost_handle($self);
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

for my $option (keys %SOCKET_OPTIONS) {
    *{ qualify_to_ref($option) } = set_subname $option, sub ($self, @value) {
        return call($self, 'stream.option', $option,
            Linux::Event::_Options::Socket::new_value(\%SOCKET_OPTIONS, $option, @value));
    };
}

sub _ask_transport ($self, $question) {
    my $transport = private_get($self, 'transport') // return undef;
    return Linux::Event::TLS->can($question)->($transport);
}

sub _socket_options ($class, $options) {
    return ($class->{socket_options}->%*, $options->%{ grep { exists $options->{$_} } keys %SOCKET_OPTIONS });
}

sub _configure_adopted ($self, $class, $options) {
    my %settings = _socket_options($class, $options);
    call($self, 'stream.configure', \%settings) if %settings;
    my $hook      = $class->{methods}{configure_socket} or return;
    my $role      = $options->{_accepted} ? 'accepted' : 'adopted';
    my $complaint = Linux::Event::_Core::Resource::_try($hook, $self, $options->{fh}, $role, peer($self))
        // return;
    die Linux::Event::_Options::Socket::hook_error($complaint);
}

# The attempt's socket is the core's to close, so the hook gets a duplicate.
sub _configure_attempt ($self, $fd, $address) {
    my $hook      = callback_meta($self)->{callbacks}{configure_socket};
    my $complaint = Linux::Event::_Core::Resource::_try(sub () {
        my $fh      = open_socket($fd, '&');
        my $failure = Linux::Event::_Core::Resource::_try($hook, $self, $fh, 'connect', $address);
        CORE::close $fh;
        die "$failure\n" if defined $failure;
    });
    call($self, 'stream.hook_died', $complaint) if defined $complaint;
    return;
}

1;

package Linux::Event::_Options::Socket;

# The rules for options that Streams, Listeners and Dgrams share.

use v5.36;

use Exporter     qw(import);
use Scalar::Util qw(looks_like_number);

use Linux::Event::_Core::Options qw(boolean integer optional positive system_bytes text);
use Linux::Event::_Core::Refusal qw(refuse);

our $VERSION   = '0.200';
our @EXPORT_OK = qw(buffer_rules check_host_and_port choose_source device_rules stream_rules);

my $POSITIVE = positive(2147483647);

sub buffer_rules () {
    return map { $_ => optional($POSITIVE) } qw(send_buffer receive_buffer);
}

sub stream_rules () {
    return (
        buffer_rules(),
        (map { $_ => optional(\&boolean) } qw(tcp_nodelay keepalive receive_handles)),
        (map { $_ => optional($POSITIVE) } qw(keepalive_idle keepalive_interval keepalive_count)),
        tcp_user_timeout => optional(\&_user_timeout),
    );
}

sub device_rules () {
    return (bind_device => optional(\&_device));
}

sub check_host_and_port ($options) {
    refuse("$_ is required") for grep { !defined $options->{$_} } qw(host port);
    return;
}

# Which one of `%keys_of` the options use, or undef for none or several.
sub choose_source ($options, %keys_of) {
    my @sources = grep {
        grep { exists $options->{$_} }
            $keys_of{$_}->@*
    } keys %keys_of;
    return @sources == 1 ? $sources[0] : undef;
}

# The checked argument of a method that reads an option, or sets it.
sub new_value ($rules, $name, @value) {
    refuse('takes zero or one argument') if @value > 1;

    # An option may be undef, but an argument may not. Every rule refuses a reference.
    return map { scalar $rules->{$name}->($name, $_ // \undef) } @value;
}

# The Error to throw when configure_socket has died.
sub hook_error ($message, %fields) {
    my $error = Linux::Event::Error->new(
        type      => 'socket_configuration',
        operation => 'configure_socket',
        message   => $message,
        %fields,
    );
    $error->{thrown_at} = Linux::Event::_Core::Refusal::message('', undef, 1);
    return $error;
}

sub _device ($name, $value) {
    my $bytes = system_bytes($value);
    return $bytes if length $bytes && $bytes !~ /\0/;
    refuse("$name must be a non-empty interface name without NUL bytes");
}

sub _user_timeout ($name, $value) {
    refuse("$name must be a non-negative number of seconds")
        if ref $value || !looks_like_number($value) || !($value >= 0 && $value - $value == 0);
    return $value <= 4294967.295 ? 0 + $value : refuse("$name must be at most 4294967.295 seconds");
}

1;

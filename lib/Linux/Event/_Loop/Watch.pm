package Linux::Event::_Loop::Watch;

# Raw registrations: the options of `watch`, and the handle that it returns.

use v5.36;

use Linux::Event::_Core::Native  qw(call create forward hide_imports set_callbacks callback_meta table);
use Linux::Event::_Core::Options qw(coderef is_digits);
use Linux::Event::_Core::Refusal qw(refuse);

our $VERSION = '0.200';

my @CALLBACKS = qw(read write error);
my @FLAGS     = qw(no_args lean edge_triggered oneshot);
my %IS_OPTION = map { $_ => 1 } @CALLBACKS, @FLAGS, qw(data fh);

forward(watch => result  => qw(fd lean loop));
forward(watch => nothing => qw(cancel disable_read disable_write enable_read enable_write));
hide_imports();

sub fh   ($self) { callback_meta($self) }
sub data ($self) { Linux::Event::_Core::Native::data($self) }

sub CLONE_SKIP (@) { 1 }

sub watch ($loop, @options) {
    my %options = @options % 2 ? () : @options;
    refuse('exactly one of fh or fd is required') if exists $options{fh} == exists $options{fd};
    my $fd = exists $options{fd} ? check_fd(delete $options{fd}) : fd_of($options{fh});
    return _register($loop, watch => $fd, \%options);
}

sub watch_fd ($loop, $fd, @options) {
    return _register($loop, watch_fd => check_fd($fd), Linux::Event::_Core::Options::pairs(@options));
}

sub check_fd ($fd) {
    return is_digits($fd) && $fd <= 2147483647 ? 0 + $fd : refuse('fd must be a non-negative integer');
}

sub fd_of ($handle) {
    local $@ = undef;
    my $fd = defined $handle && eval { fileno $handle };
    return is_digits($fd) ? $fd : refuse('fh has no file descriptor');
}

sub _register ($loop, $method, $fd, $options) {
    refuse("unknown $method option '$_'") for sort grep { !$IS_OPTION{$_} } keys %$options;
    my %callbacks = map { $_ => coderef($_, $options->{$_}) } grep { defined $options->{$_} } @CALLBACKS;
    my %flags     = map { $_ => 1 } keys %callbacks, grep { $options->{$_} } @FLAGS;
    $flags{lean} &&= $flags{no_args};

    # The registration that this one replaces may have destructors, which could end this one too.
    my $self = create(__PACKAGE__, scalar => 'watch.new', $loop, $fd, \%flags);
    return $self if call($self, 'watch.fd') < 0;
    set_callbacks($self, table($flags{lean} ? undef : $options->{fh}, %callbacks));
    Linux::Event::_Core::Native::data($self, $options->{data}) if defined $options->{data} && !$flags{lean};
    return $self;
}

1;

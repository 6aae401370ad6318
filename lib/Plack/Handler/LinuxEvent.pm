package Plack::Handler::LinuxEvent;

use v5.36;

use Carp ();

use Linux::Event::Kernel::Signal ();
use Linux::Event::Loop           ();
use Linux::Event::Web::Server    ();

our $VERSION = '0.300';

my @LIMITS   = qw(max_head max_body head_timeout body_timeout keepalive_timeout write_timeout);
my %IS_KNOWN = map { $_ => 1 } @LIMITS,
    qw(host port listen socket workers grace tls_cert tls_key server_ready);

# An option that is misspelt, or meant for another server, could leave this one serving in the clear.
sub new ($class, %options) {
    my @unknown = sort grep { !$IS_KNOWN{$_} } keys %options;
    Carp::croak("$class: unknown options: " . join ', ', map { '--' . tr/_/-/r } @unknown) if @unknown;
    Carp::croak("$class: --tls-cert and --tls-key go together")
        if defined $options{tls_cert} != defined $options{tls_key};
    return bless { %options, grace => $options{grace} // 30 }, $class;
}

sub run ($self, $app) {
    return $self->{workers} ? $self->_run_workers($app) : $self->_run_alone($app);
}

sub _run_alone ($self, $app) {
    my $loop = Linux::Event::Loop->default;
    my (@servers, $draining);
    my $stop = sub (@) {
        return if defined $draining;
        $draining = @servers;
        $_->drain(timeout => $self->{grace}, on_done => sub (@) { $loop->stop if !--$draining })
            for splice @servers;
    };
    @servers = $self->_serve($loop, $app, [$self->_sources], on_harakiri => $stop);
    my $signal =
        Linux::Event::Kernel::Signal->new(loop => $loop, signals => [qw(TERM INT QUIT)], on_signal => $stop);
    $self->_announce($_->host // $_->path, $_->port) for @servers;

    # The application may stop the Loop for reasons of its own.
    $loop->run while $draining // 1;
    $signal->cancel;
    return;
}

sub _run_workers ($self, $app) {
    require Linux::Event::Service;
    Linux::Event::Service->new(
        $self->%{qw(workers grace)},
        listen   => [$self->_sources],
        on_ready =>
            sub ($service) { $self->_announce($_->host // $_->path, $_->port) for $service->addresses },
        on_worker => sub ($loop, @handles) {
            my $own_app = $self->{psgi_app_builder} ? $self->{psgi_app_builder}->() : $app;
            my @sources = map { { fh => $_ } } @handles;
            $self->_serve(
                $loop, $own_app, \@sources,
                multiprocess => 1,
                on_harakiri  => sub ($) { kill QUIT => $$ }
            );
        },
    )->run;
    return;
}

sub _serve ($self, $loop, $app, $sources, %options) {
    $loop->set_exception_handler(sub ($exception, $) { warn "$exception" =~ s/\n?\z/\n/r })
        if !$loop->exception_handler;
    $options{tls} = { cert_file => $self->{tls_cert}, key_file => $self->{tls_key} }
        if defined $self->{tls_cert};
    $options{$_} = $self->{$_} for grep { defined $self->{$_} } @LIMITS;
    return map { Linux::Event::Web::Server->new(loop => $loop, app => $app, %$_, %options) } @$sources;
}

sub _sources ($self) {
    return map { _inherited($_) } split /;/, $ENV{SERVER_STARTER_PORT} if $ENV{SERVER_STARTER_PORT};
    my @addresses = ref $self->{listen} ? $self->{listen}->@* : $self->{listen} // ();
    return map { _source($_) } @addresses if @addresses;
    return { unix => $self->{socket} } if defined $self->{socket};
    return { host => $self->{host} || '*', port => $self->{port} // 5000 };
}

sub _source ($address) {
    my ($host, $port) = $address =~ m{\A([^/]*):(\d+)\z}a or return { unix => $address };
    return { host => $host =~ s/\A\[(.*)\]\z/$1/r || '*', port => $port };
}

sub _inherited ($entry) {
    my ($fd) = $entry =~ /=(\d+)\z/a or Carp::croak("SERVER_STARTER_PORT has no descriptor in '$entry'");
    open my $handle, '+<&=', $fd or Carp::croak("cannot use descriptor $fd of SERVER_STARTER_PORT: $!");
    return { fh => $handle };
}

sub _announce ($self, $host, $port) {
    my $scheme = !defined $port ? 'unix' : defined $self->{tls_cert} ? 'https' : 'http';
    my %place  = (host => $host // '', port => $port // 0, proto => $scheme);
    $_->({ %place, server_software => 'Linux::Event' }) for $self->{server_ready} // ();
    return;
}

1;

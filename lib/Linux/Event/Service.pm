package Linux::Event::Service;

use v5.36;

use Linux::Event::_Core::Native        qw(call_runtime hide_imports);
use Linux::Event::_Core::Options       qw(check_class_method pairs);
use Linux::Event::_Core::Refusal       qw(refuse);
use Linux::Event::_Service::Identity   ();
use Linux::Event::_Service::Sockets    ();
use Linux::Event::_Service::Supervisor ();
use Linux::Event::_Service::Systemd    ();

our $VERSION = '0.300';

hide_imports();

sub new ($class, @options) {
    check_class_method($class);
    my $given   = pairs(@options);
    my $options = { %$given, call_runtime('check.service', $given)->%* };

    my $identity  = Linux::Event::_Service::Identity->new($options->@{qw(user group)});
    my @inherited = Linux::Event::_Service::Systemd::take_sockets();
    refuse('listen is required, unless systemd passes the sockets') if !@inherited && !$options->{listen};
    my $sockets =
        @inherited
        ? Linux::Event::_Service::Sockets->adopt(@inherited)
        : Linux::Event::_Service::Sockets->bind($options->{listen}->@*);
    return bless {
        options   => $options,
        identity  => $identity,
        sockets   => $sockets,
        addresses => [$sockets->addresses],
        pid       => $$
    }, $class;
}

sub addresses ($self) { $self->{addresses}->@* }

sub run ($self) {
    refuse("a Service cannot be used in process $$ after fork") if $self->{pid} != $$;
    my $sockets = delete $self->{sockets} // refuse('this Service has already run');
    $self->{identity}->assume($sockets->files);
    my $on_ready = $self->{options}{on_ready} // sub ($) { };
    my $failure  = Linux::Event::_Service::Supervisor->new(
        options  => $self->{options},
        sockets  => $sockets,
        systemd  => Linux::Event::_Service::Systemd->new,
        on_ready => sub () { $on_ready->($self) },
    )->run;
    die $failure if defined $failure;
    return;
}

sub CLONE_SKIP (@) { 1 }

1;

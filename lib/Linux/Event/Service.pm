package Linux::Event::Service;

use v5.36;

use Linux::Event::_Core::Native  qw(hide_imports);
use Linux::Event::_Core::Options qw(check check_class_method coderefs optional pairs positive seconds text);
use Linux::Event::_Core::Refusal qw(refuse);
use Linux::Event::_Service::Identity   ();
use Linux::Event::_Service::Sockets    ();
use Linux::Event::_Service::Supervisor ();
use Linux::Event::_Service::Systemd    ();
use Linux::Event::_Worker::Fork        qw(cpu_count);

our $VERSION = '0.200';

my @WORKER_KEYS = qw(loop stream on_accept on_error max_accept_per_tick edge_triggered retry_after);
my %RULES       = (
    coderefs(qw(on_worker on_drain on_ready)),
    listen        => \&_sources,
    workers       => optional(positive(4096)),
    grace         => optional(\&seconds),
    start_timeout => optional(\&seconds),
    user          => optional(\&text),
    group         => optional(\&text),
);

hide_imports();

sub new ($class, @options) {
    check_class_method($class);
    my $options = check(\%RULES, pairs(@options));
    refuse('on_worker is required') if !$options->{on_worker};
    $options->{workers}       //= cpu_count();
    $options->{grace}         //= 30;
    $options->{start_timeout} //= 60;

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

sub _sources ($name, $sources) {
    refuse("$name must be an array of hash references")
        if ref $sources ne 'ARRAY' || grep { ref ne 'HASH' } @$sources;
    for my $key (@WORKER_KEYS) {
        refuse("$key does not belong in $name; give it to the Listener that on_worker makes")
            if grep { exists $_->{$key} } @$sources;
    }
    return [@$sources];
}

sub CLONE_SKIP (@) { 1 }

1;

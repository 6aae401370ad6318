package Linux::Event::Web::Server;

use v5.36;

use parent 'Linux::Event::IO::Sock::Listener';

use Scalar::Util qw(blessed weaken);
use overload     ();

use Linux::Event::_Core::Native    qw(call call_runtime callback_meta hide_imports);
use Linux::Event::_Core::Options   qw(apply_common_options check_class_method pairs);
use Linux::Event::_Web::Connection ();

our $VERSION = '0.300';

my @OWN_OPTIONS = qw(
    app loop stream multiprocess on_harakiri
    max_head max_body head_timeout body_timeout keepalive_timeout write_timeout
);

hide_imports();

sub new ($class, @options) {
    check_class_method($class);
    my %rest = pairs(@options)->%*;
    my %own  = delete %rest{ grep { exists $rest{$_} } @OWN_OPTIONS };
    $own{app} = \&{ $own{app} } if blessed $own{app} && overload::Method($own{app}, '&{}');
    call_runtime('http.check', \%own);

    my %recipe  = (class => 'Linux::Event::_Web::Connection', tls => delete $rest{tls} // 0);
    my $self    = $class->SUPER::new(%rest, stream => \%recipe);
    my $context = { server => $self, on_harakiri => $own{on_harakiri} // $class->can('on_harakiri') };
    weaken $context->{server};
    Linux::Event::_Web::Connection::adapt_recipe(callback_meta($self)->{recipe}, \%own, $context);

    # Connections are the server's own, so they do not pass through a Loop subclass's `add`.
    callback_meta($self)->{recipe}->make_direct;
    return apply_common_options($self, \%own);
}

sub drain ($self, @options) {
    $self->SUPER::drain(@options);
    call($_, 'http.drain') for $self->connections;
    return $self;
}

sub on_harakiri ($self) {
    my $loop = $self->loop // return;
    weaken $loop;
    $self->drain(timeout => 30, on_done => sub (@) { $loop->stop });
    return;
}

1;

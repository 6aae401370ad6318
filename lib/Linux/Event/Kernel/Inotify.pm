package Linux::Event::Kernel::Inotify;

use v5.36;

use parent 'Linux::Event::_Core::Resource';

use constant {    ## no critic (ProhibitConstantPragma)
    IN_ACCESS        => 0x1,
    IN_MODIFY        => 0x2,
    IN_ATTRIB        => 0x4,
    IN_CLOSE_WRITE   => 0x8,
    IN_CLOSE_NOWRITE => 0x10,
    IN_OPEN          => 0x20,
    IN_MOVED_FROM    => 0x40,
    IN_MOVED_TO      => 0x80,
    IN_CREATE        => 0x100,
    IN_DELETE        => 0x200,
    IN_DELETE_SELF   => 0x400,
    IN_MOVE_SELF     => 0x800,
    IN_ALL_EVENTS    => 0xfff,
    IN_UNMOUNT       => 0x2000,
    IN_Q_OVERFLOW    => 0x4000,
    IN_IGNORED       => 0x8000,
    IN_ONLYDIR       => 0x1000000,
    IN_DONT_FOLLOW   => 0x2000000,
    IN_EXCL_UNLINK   => 0x4000000,
    IN_MASK_ADD      => 0x20000000,
    IN_ISDIR         => 0x40000000,
};

use Linux::Event::Kernel::Inotify::Watch ();
use Linux::Event::Loop                   ();
use Linux::Event::_Core::Callbacks       qw(find_callbacks install_callbacks);
use Linux::Event::_Core::Native          qw(call call_runtime create forward hide_imports);
use Linux::Event::_Core::Options         qw(apply_common_options check_class_method pairs);
use Linux::Event::_Core::Refusal         qw(refuse);

our $VERSION = '0.300';

my @CALLBACKS = call_runtime('inotify.callback_names')->@*;
my %DEFAULTS  = (
    on_error    => sub ($, $message) { die "$message\n" },
    on_overflow => sub ($) { die "Linux::Event Inotify queue overflow\n" },
);

forward(inotify  => result => qw(fd is_active is_terminal state watch_count));
forward(inotify  => object => 'close');
forward(resource => result => 'loop');
hide_imports();

sub new ($class, @options) {
    check_class_method($class);
    my $options   = pairs(@options);
    my $callbacks = find_callbacks($class, $options, @CALLBACKS);
    my $self      = create($class, hash => 'inotify.new', $options);
    install_callbacks($self, { %DEFAULTS, %$callbacks });
    return apply_common_options($self, $options);
}

sub watch ($self, $path = undef, @options) {
    _check_open($self);
    my $watch = Linux::Event::Kernel::Inotify::Watch->_new($path, pairs(@options));
    call($self, 'inotify.add', $watch);
    return $watch;
}

sub data ($self, @value) {
    _check_open($self);
    return Linux::Event::_Core::Native::data($self, @value);
}

sub _check_open ($self) {
    return call($self, 'inotify.is_terminal') && refuse('Inotify is closed');
}

1;

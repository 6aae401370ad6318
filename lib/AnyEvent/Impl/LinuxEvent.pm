package AnyEvent::Impl::LinuxEvent;

use v5.36;

our $VERSION = '0.300';

use AnyEvent ();
use Linux::Event::Kernel::Timer;
use Linux::Event::_Backend::Shared qw(shared_loop);
use Linux::Event::_Core::Native    ();
use Linux::Event::_Backend::ChildWatcher;
use Time::HiRes ();

unshift @AnyEvent::REGISTRY, [__PACKAGE__, __PACKAGE__];

AnyEvent::post_detect {
    return warn "AnyEvent uses $AnyEvent::MODEL, so its watchers will not run on Linux::Event\n"
        if $AnyEvent::MODEL ne __PACKAGE__;

    # AnyEvent::Strict and AnyEvent::Debug stand in front of the model, and need to see every call.
    return if $AnyEvent::ISA[0] ne __PACKAGE__;
    no warnings qw(once redefine);    ## no critic (ProhibitNoWarnings)
    (*AE::io, *AE::timer, *AE::now) =
        (\&_io, \&Linux::Event::_Backend::Shared::guarded_timer, \&Time::HiRes::time);
};

sub io ($, %option) { _io($option{fh}, $option{poll} eq 'w', $option{cb}) }

sub timer ($, %option) {
    Linux::Event::_Backend::Shared::guarded_timer($option{after}, $option{interval}, $option{cb});
}

sub child ($, %option) {
    my $watcher = Linux::Event::_Backend::ChildWatcher->new(shared_loop(), $option{pid}, $option{cb});
    return $watcher if $option{pid} != 0;

    # AnyEvent files signal watchers under their callback's address, so each needs a closure of its own.
    my $reap = \&Linux::Event::_Backend::ChildWatcher::reap_all;
    return [$watcher, AE::signal(CHLD => sub { $reap->() })];
}

sub _poll (@) { shared_loop()->turn(undef) }

# A callback may be an object that overloads &{}, as a condvar does.
sub _io : prototype($$$) ($fh, $is_writer, $callback) {
    return bless [shared_loop()->io($fh, $is_writer ? 'w' : 'r', \&$callback), $fh],
        'AnyEvent::Impl::LinuxEvent::_Io';
}

# What a watcher holds is not copied into a new thread.
sub AnyEvent::Impl::LinuxEvent::_Io::CLONE_SKIP (@) { 1 }

# At the program's end, what a watcher holds may be freed before the watcher is.
sub AnyEvent::Impl::LinuxEvent::_Io::DESTROY ($self) { ($self->[0] // return)->cancel }

Linux::Event::_Core::Native::hide_imports();

1;

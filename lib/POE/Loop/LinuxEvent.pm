package POE::Loop::LinuxEvent;

# POE's interface for a loop is a set of methods in the package POE::Kernel.

use v5.36;

our $VERSION = '0.300';

use Linux::Event::Kernel::Timer    ();
use Linux::Event::_Backend::Shared qw(delay shared_loop);
use Linux::Event::_Core::Native    ();
use POE::Kernel                    ();
use POE::Resource::Clock           ();

BEGIN {
    my $chosen = POE::Kernel->can('poe_kernel_loop') ? POE::Kernel->poe_kernel_loop : __PACKAGE__;
    die "POE already uses $chosen; choose LinuxEvent before loading POE\n" if $chosen ne __PACKAGE__;

    # This module imports the Kernel, which would choose a loop and start before we are complete.
    no warnings 'redefine';    ## no critic (ProhibitNoWarnings)
    local *POE::Kernel::import = sub (@) { };
    require POE::Loop::PerlSignals;
}

my %INTEREST = (POE::Kernel::MODE_RD() => 'r', POE::Kernel::MODE_WR() => 'w', POE::Kernel::MODE_EX() => 'p');

my ($loop, $timer, %watchers);
my %driver = (is_poe => 0);

sub POE::Kernel::loop_initialize (@)       { }
sub POE::Kernel::loop_halt (@)             { }
sub POE::Kernel::loop_attach_uidestroy (@) { }
sub POE::Kernel::loop_run ($kernel, @)     { $kernel->loop_do_timeslice while $kernel->_data_ses_count }

sub POE::Kernel::loop_finalize ($kernel, @) {
    $kernel->loop_pause_time_watcher;
    $kernel->loop_ignore_all_signals;
}

sub POE::Kernel::loop_do_timeslice ($kernel, @) {
    local $driver{is_poe} = 1;
    $kernel->_test_if_kernel_is_idle;
    _loop()->turn(undef);
}

sub POE::Kernel::loop_resume_time_watcher ($, $time, @) { _set_timer($time) }
sub POE::Kernel::loop_reset_time_watcher  ($, $time, @) { _set_timer($time) }

sub POE::Kernel::loop_pause_time_watcher (@) {
    $timer->abandon if $timer;
    undef $timer;
}

sub POE::Kernel::loop_watch_filehandle  ($, $handle, $mode, @) { _watch(fileno $handle, $mode) }
sub POE::Kernel::loop_resume_filehandle ($, $handle, $mode, @) { _watch(fileno $handle, $mode) }
sub POE::Kernel::loop_pause_filehandle  ($, $handle, $mode, @) { _unwatch(fileno $handle, $mode) }
sub POE::Kernel::loop_ignore_filehandle ($, $handle, $mode, @) { _unwatch(fileno $handle, $mode) }

# A forked child goes on with the watchers that it inherited.
sub _loop () {
    $loop ? $loop->after_fork : ($loop = shared_loop());
    return $loop;
}

sub _set_timer ($time) {
    my ($current, $seconds) = (_loop(), delay($time - POE::Resource::Clock::monotime()));
    return $timer->reschedule(after => $seconds) if $timer && $timer->is_active;
    return $timer = Linux::Event::Kernel::Timer->new(
        loop     => $current,
        after    => $seconds,
        on_timer => sub ($) { _dispatch('_data_ev_dispatch_due') },
    );
}

sub _watch ($fd, $mode) {
    _unwatch($fd, $mode);
    $watchers{"$fd $mode"} =
        _loop()->io($fd, $INTEREST{$mode}, sub (@) { _dispatch(_data_handle_enqueue_ready => $mode, $fd) });
}

sub _unwatch ($fd, $mode) {
    return (delete $watchers{ ($fd // -1) . " $mode" } // return)->cancel;
}

# The Kernel keeps a handler's exception for its `run` to throw. Under another driver we must throw it.
sub _dispatch ($method, @arguments) {
    my $kernel = $POE::Kernel::poe_kernel;
    $kernel->$method(@arguments);
    $kernel->_rethrow_kr_exception if $POE::Kernel::kr_exception && !$driver{is_poe};
}

POE::Kernel->import({ loop => __PACKAGE__ });
Linux::Event::_Core::Native::hide_imports();

1;

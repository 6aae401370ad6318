package Linux::Event::Kernel::Inotify::Watch;

use v5.36;

use File::Spec  ();
use List::Util  qw(pairkeys sum0);
use Time::HiRes ();

use Linux::Event::Kernel::Inotify::Event ();
use Linux::Event::_Core::Native
    qw(call_apart callbacks create forward hide_imports set_callbacks callback_meta table);
use Linux::Event::_Core::Options qw(system_bytes);
use Linux::Event::_Core::Refusal qw(refuse);

our $VERSION = '0.300';

# The bit of each callback, in the order in which they run.
my @BITS = (
    on_create        => 0x100,
    on_open          => 0x20,
    on_access        => 0x1,
    on_modify        => 0x2,
    on_attrib        => 0x4,
    on_close_write   => 0x8,
    on_close_nowrite => 0x10,
    on_moved_from    => 0x40,
    on_moved_to      => 0x80,
    on_move_self     => 0x800,
    on_delete        => 0x200,
    on_delete_self   => 0x400,
    on_unmount       => 0x2000,
    on_ignored       => 0x8000,
    on_event         => ~0,
);
my %BIT       = @BITS;
my @CALLBACKS = pairkeys @BITS;

# Without any of these the program would not learn that the file was replaced, so the Watch moves to the new one.
my @END_CALLBACKS = qw(on_delete_self on_ignored on_event);

forward(inotify_watch => result => qw(inotify is_active is_terminal path state));
forward(inotify_watch => object => 'cancel');
hide_imports();

sub CLONE_SKIP (@) { 1 }

# Makes a Watch, which its Inotify then adds.
sub _new ($class, $path, $options) {
    $path = system_bytes($path);
    refuse('path must be a nonempty scalar') if !length $path;
    refuse('path must not contain NUL')      if $path =~ /\0/;
    my @names        = grep { $options->{$_} } @CALLBACKS;
    my $bits         = sum0(@BIT{ grep { $_ ne 'on_event' } @names });
    my $follows_path = !grep { $options->{$_} } @END_CALLBACKS;
    my $self         = create(
        $class,
        hash => 'inotify_watch.new',
        $options, File::Spec->rel2abs($path), $bits, $follows_path
    );
    my %meta = (names => \@names, callbacks => { $options->%{@names} }, warns_at_end => $follows_path);
    my %glue = (
        on_record => \&_deliver,
        on_ready  => $options->{on_ready} // sub ($) { },
        error     => \&_warn_of_folder
    );
    set_callbacks($self, table(\%meta, %glue));
    return $self;
}

sub _warn_of_folder ($, $message) {
    return warn "Linux::Event: a folder is left unwatched: $message\n";
}

sub _deliver ($self, $mask, $cookie, $name, $path) {
    my $meta  = callback_meta($self);
    my $event = bless { watch => $self, mask => $mask, cookie => $cookie, name => $name, path => $path },
        'Linux::Event::Kernel::Inotify::Event';
    $meta->{warns_at_end} = 0 if $mask & $BIT{on_unmount} && $meta->{callbacks}{on_unmount};
    warn 'Linux::Event: ', $self->path, " is gone, so its Watch has ended; give on_ignored to handle this\n"
        if $mask & $BIT{on_ignored} && $meta->{warns_at_end};

    # A stall report names the slowest of the callbacks.
    my $longest = -1;
    for my $callback (grep { $mask & $BIT{$_} } $meta->{names}->@*) {
        last if !callbacks($self);    # an earlier one has ended the Watch
        my $started = Time::HiRes::time();
        call_apart($meta->{callbacks}{$callback}, my $argument = $event);
        my $seconds = Time::HiRes::time() - $started;
        ($longest, $meta->{slowest}) = ($seconds, $callback) if $seconds > $longest;
    }
    return;
}

1;

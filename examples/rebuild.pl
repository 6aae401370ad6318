#!/usr/bin/env perl

# Runs a command whenever a file under a directory changes. A burst of changes gives one run, and a
# change during a run gives one more. Names that begin with a dot are ignored; so that a build does
# not set off the next, keep its output elsewhere.
#
#     perl examples/rebuild.pl lib make test

use v5.36;

use Linux::Event::Kernel::Inotify;
use Linux::Event::Kernel::Process;
use Linux::Event::Kernel::Timer;

my ($root, @command) = @ARGV;
die "usage: $0 DIRECTORY COMMAND [ARGUMENT...]\n" if !@command || !-d $root;

my $QUIET_SECONDS = 0.1;

my $loop = Linux::Event::Loop->new;
my ($inotify, $countdown, $build, $is_stale);

STDOUT->autoflush(1);
watch_everything();
say "watching $root";
$loop->run;

# Starting afresh is the simple way to be right after directories have moved, or records were lost.
sub watch_everything () {
    $inotify->close if $inotify;
    $inotify = Linux::Event::Kernel::Inotify->new(loop => $loop, on_overflow => sub ($) { note_change(1) });
    watch_tree($root);
}

sub watch_tree ($directory) {
    my %callbacks = map { ("on_$_" => \&on_change) } qw(close_write create delete moved_from moved_to);
    eval { $inotify->watch($directory, only_dir => 1, %callbacks); 1 } or return warn $@;
    opendir my $entries, $directory or return warn "$directory: $!\n";
    watch_tree($_) for grep { !-l && -d } map { "$directory/$_" } grep { !/\A\./ } readdir $entries;
}

sub on_change ($event) {
    note_change($event->is_directory) if $event->name !~ /\A\./;
}

sub note_change ($tree_has_changed) {
    watch_everything()                                     if $tree_has_changed;
    return $countdown->reschedule(after => $QUIET_SECONDS) if $countdown && $countdown->is_active;
    $countdown =
        Linux::Event::Kernel::Timer->new(loop => $loop, after => $QUIET_SECONDS, on_timer => \&start_build);
}

sub start_build (@) {
    return if $is_stale = $build && $build->is_running;
    $build = Linux::Event::Kernel::Process->spawn(
        loop    => $loop,
        command => \@command,
        on_exit => sub ($process) {
            say $process->raw_status ? 'build failed' : 'build passed';
            start_build() if $is_stale;
        },
    );
}

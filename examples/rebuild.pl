#!/usr/bin/env perl

# Runs a command whenever a file under a directory changes. A burst of changes gives one run, and a
# change during a run gives one more. Names that begin with a dot are ignored, and so is all in .git.
# Keep the command's output elsewhere, or each run starts the next.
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
my ($countdown, $build, $is_stale);

STDOUT->autoflush(1);
Linux::Event::Kernel::Inotify->new(loop => $loop, on_overflow => \&note_change)->watch(
    $root,
    recursive => 1,
    exclude   => ['.git'],
    on_ready  => sub ($) { say "watching $root" },
    map { ("on_$_" => \&on_change) } qw(close_write create delete moved_from moved_to),
);
$loop->run;

sub on_change ($event) {
    note_change() if $event->name !~ /\A\./;
}

sub note_change (@) {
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

use v5.36;
use lib 't/lib';

use File::Path qw(make_path remove_tree);
use File::Temp qw(tempdir);
use Linux::Event::Kernel::Inotify;
use Linux::Event::Kernel::Timer;
use Local::Program;
use Local::Test qw(in_child refused wait_for);
use POSIX       ();
use Test::More;

alarm 280;
my $loop = Linux::Event::Loop->new;
my ($root, $outside, $inotify, @seen);

sub put ($path) {
    open my $file, '>>', $path =~ m{\A/} ? $path : "$root/$path" or die "$path: $!";
    print {$file} 'x';
    return close $file;
}

sub move ($from, $to) {
    rename $from =~ s{\A(?!/)}{$root/}r, $to =~ s{\A(?!/)}{$root/}r or die "rename $from: $!";
}

sub folders (@names) {
    make_path(map { "$root/$_" } @names);
}

sub fresh (@names) {
    $inotify->close if $inotify;

    # Not TMPDIR, which another user may be unable to enter.
    ($root, $outside) = map { tempdir(DIR => '/tmp', CLEANUP => 1) } 1, 2;
    folders(@names);
    @seen = ();
    return $inotify =
        Linux::Event::Kernel::Inotify->new(loop => $loop, on_overflow => sub ($) { push @seen, 'overflow' });
}

sub watch ($changes, %options) {
    for my $change (split ' ', $changes) {
        $options{"on_$change"} = sub ($event) { push @seen, "$change " . $event->path =~ s{\A\Q$root\E/}{}r };
    }
    return $inotify->watch($root, recursive => 1, %options);
}

# Records are queued by the call that causes them, so an idle Loop has delivered them all.
sub news () {
    my $poll_fd = '';
    vec($poll_fd, $loop->poll_fd, 1) = 1;
    $loop->run_once(0) while select my $ready = $poll_fd, undef, undef, 0;
    return [sort splice @seen];
}

sub kernel_watches () {
    open my $file, '<', '/proc/self/fdinfo/' . $inotify->fd or die "fdinfo: $!";
    return scalar grep { /\Ainotify wd:/ } readline $file;
}

subtest 'folders that exist are covered' => sub {
    fresh('a/b', 'skipped/deep', 'a/skipped');
    put('a/old');
    symlink $outside, "$root/link";
    my $event;
    my $watch = watch(
        'create close_write delete',
        exclude   => ['skipped'],
        on_modify => sub ($seen) { $event = $seen }
    );
    put($_) for 'a/b/file', 'skipped/file', 'a/skipped/file', 'link/file';
    is_deeply news(), ['close_write a/b/file', 'create a/b/file'], 'but no link, and no excluded name';
    is_deeply [$event->name, $event->path, $event->watch], ['file', "$root/a/b/file", $watch], 'the Event';
    remove_tree("$root/a/b");
    is_deeply [news(), $watch->state, $inotify->watch_count],
        [['delete a/b', 'delete a/b/file'], 'active', 1], 'a removal';
    $watch->cancel;
    is_deeply [news(), kernel_watches()], [[], 0], 'cancel frees every kernel watch';
};

subtest 'what a new folder held before its watch began is reported once' => sub {
    fresh();
    watch('create close_write');
    folders('a/b/c');
    put('a/b/c/file');
    is_deeply news(), ['close_write a/b/c/file', map { "create $_" } qw(a a/b a/b/c a/b/c/file)], 'made';
    make_path("$outside/d/e");
    put("$outside/d/e/file");
    move("$outside/d", 'a/d');
    is_deeply news(), ['close_write a/d/e/file', 'create a/d/e', 'create a/d/e/file'], 'moved in';
    put('a/d/e/file');
    is_deeply news(), ['close_write a/d/e/file'], 'and it is covered from then on';
};

subtest 'renames' => sub {
    fresh('a/b', 'c');
    my $watch = watch('create ignored move_self');
    put('a/b/before');
    move('a', 'c/z');
    put('c/z/b/after');
    is_deeply news(), ['create a/b/before', 'create c/z/b/after'], 'each path is that of its moment';

    folders('c/z/new');
    put('c/z/new/file');
    move('c', 'd');
    folders('c/z/new');
    news();
    put("$_/z/new/later") for qw(c d);
    is_deeply news(), ['create c/z/new/later', 'create d/z/new/later'],
        'a path that was used again before we looked';

    move('d', "$outside/d");
    put("$outside/d/z/b/gone");
    is_deeply [news(), kernel_watches()], [[], 4], 'a folder that leaves is let go';
    move($root, "$outside/root");
    is_deeply [news(), $watch->state, kernel_watches()], [["ignored $root", "move_self $root"], 'ignored', 0],
        'a rename of the top ends the Watch';
};

subtest 'a busy writer: each entry is reported exactly once' => sub {
    fresh();
    watch('create');
    my @paths = map {
        my $top = $_;
        ($top, map { ("$top/$_", "$top/$_/f", "$top/$_/g") } 1 .. 10)
    } 1 .. 40;
    my $writer = fork // die "fork: $!";
    if (!$writer) { /[fg]\z/ ? put($_) : mkdir "$root/$_" for @paths; POSIX::_exit(0) }
    wait_for $loop, sub { waitpid $writer, POSIX::WNOHANG };
    is_deeply news(), [sort map { "create $_" } @paths], 'none is lost or doubled';
};

subtest 'random changes leave exactly the right folders covered' => sub {
    srand 7;
    fresh();
    watch('attrib');
    my $all = sub ($path) {
        return $path, map { __SUB__->($_) } glob "$path/*";
    };
    for my $round (1 .. 25) {
        for (1 .. 30) {
            my @places = map { $all->($_) } $root, $outside;
            my ($one, $other) = map { $places[rand @places] } 1, 2;
            my $new = "$other/" . (qw(a b c))[rand 3];
            rand() < 0.5 || $one eq $root || $one eq $outside ? mkdir $new : rand() < 0.8 ? rename $one,
                $new : rmdir $one;
            $loop->run_once(0) if rand() < 0.1;
        }
        news();
        my (undef, @inside) = $all->($root);
        utime undef, undef, @inside, $all->($outside);
        my @expected = sort map { s{\A\Q$root\E/}{attrib }r } @inside;
        is_deeply [news(), kernel_watches()], [\@expected, 1 + @inside], "round $round" or last;
    }
};

subtest 'a large tree is scanned between turns, and loses nothing meanwhile' => sub {
    fresh(
        map {
            my $top = $_;
            map { "$top/$_" } 1 .. 60
        } 1 .. 60
    );
    put("$_/60/old")       for 1 .. 60;
    put("$_/59/untouched") for 1 .. 60;
    my ($is_ready, $ticks) = (0, 0);
    my $watch = watch('create modify', on_ready => sub ($) { $is_ready = 1 });
    put($_) for map { ("$_/60/old", "$_/60/new") } 1 .. 60;
    my $timer =
        Linux::Event::Kernel::Timer->new(loop => $loop, every => 1e-6, on_timer => sub ($) { $ticks++ });
    wait_for $loop, sub { $is_ready };
    $timer->cancel;
    cmp_ok $ticks, '>', 5, 'Timers run';
    my %unique = map { $_ => 1 } news()->@*;
    is_deeply [sort keys %unique],
        [sort map { ("create $_/60/new", "modify $_/60/new", "modify $_/60/old") } 1 .. 60],
        'changes since watch are reported, and no others';
    is kernel_watches(), 1 + 60 + 3600, 'all is covered';
};

subtest 'an overflow' => sub {
    open my $setting, '<', '/proc/sys/fs/inotify/max_queued_events' or die "max_queued_events: $!";
    my $limit = readline $setting;
    plan skip_all => 'the kernel queue is too long to fill' if $limit > 100_000;
    fresh('leaves', 'renamed');
    put($_) for qw(one two);
    watch('create');
    utime undef, undef, "$root/one", "$root/two" for 0 .. $limit / 2;
    folders('new');
    move('leaves',  "$outside/left");
    move('renamed', 'other');
    is_deeply news(), ['overflow'], 'is reported';
    put($_) for 'new/file', 'other/file', "$outside/left/file";
    is_deeply news(), ['create new/file', 'create other/file'], 'and the folders are found again';
};

subtest 'other Watches, and a fork' => sub {
    fresh('a');
    $inotify->watch("$root/a", on_create => sub ($) { die "first\n" });
    my $watch = watch('create');
    folders('a/b');
    is eval { news() } // $@, "first\n", 'a callback of another Watch dies';
    news();
    put('a/b/file');
    is_deeply news(), ['create a/b/file'], 'and the tree has still seen the folder';

    my $child = $loop->fork(clone => [$inotify]) // die "fork: $!";
    if (!$child) { put('a/b/child'); POSIX::_exit("@{ news() }" eq 'create a/b/child' ? 0 : 1) }
    waitpid $child, 0;
    is $?, 0, 'a clone covers the tree';

    fresh('a');
    $inotify->watch($root, recursive => 1, on_event => sub ($event) { push @seen, $event->path });
    is_deeply news(), [], 'on_event does not hear of our own scan';
};

subtest 'a folder that may not be read' => sub {
    fresh();
    chmod 0777, $root;
    my (undef, $output) = in_child(<<'PERL', $root);
use Linux::Event::Kernel::Inotify;
my ($root, $loop) = (shift, Linux::Event::Loop->new);
$> = 65534 if $> == 0;
mkdir "$root/private", 0;
my $inotify = Linux::Event::Kernel::Inotify->new(loop => $loop);
$inotify->watch($root, recursive => 1, on_create => sub ($event) { say $event->name; $inotify->close });
$loop->run_once(0);
chmod 0700, "$root/private";
mkdir "$root/private/seen";
$loop->run_until_idle;
PERL
    like $output, qr{\A.* left unwatched: .*/private: Permission denied\nseen\n\z},
        'is a warning, and is tried again';
};

# A user namespace has a limit of its own, so the machine's stays as it is.
subtest 'watches run out' => sub {
    my @limited = (qw(unshare -Ur sh -c), 'echo 5 >/proc/sys/user/max_inotify_watches && exec "$@"', 'sh');
    plan skip_all => 'needs a user namespace' if (Local::Program->start(@limited, 'true')->finish)[0];
    fresh('small/a', map { "large/$_" } 1 .. 10);
    my $program =
        Local::Program->start(@limited, $^X, (map { "-I$_" } grep { !ref } @INC), '-E', <<'PERL', $root);
use Linux::Event::Kernel::Inotify;
my ($root, $loop) = (shift, Linux::Event::Loop->new);
my $inotify = Linux::Event::Kernel::Inotify->new(loop => $loop, on_error => sub { say "later: $_[1]" });
eval { $inotify->watch("$root/large", recursive => 1, on_create => sub { }) } or print "at once: $@";
$inotify->watch("$root/small", recursive => 1, on_create => sub { });
say 'watches: ', $inotify->watch_count;
rename "$root/large", "$root/small/large";
$loop->run_until_idle;
say $inotify->state;
PERL
    my @lines = split /\n/, ($program->finish)[1];
    like $lines[0], qr{\Aat once: inotify_add_watch \S+/large/\d+: .*max_user_watches}, 'watch dies';
    is $lines[1], 'watches: 1', 'and gives back what it took';
    like "@lines[2, 3]", qr{\Alater: .*max_user_watches\) closed\z}, 'a later scan goes to on_error';
};

subtest 'refusals' => sub {
    fresh();
    put('file');
    refused sub { watch('create', recursive => 0, exclude => []) }, 'exclude requires recursive';
    refused sub { watch('create', exclude => $_) }, 'exclude must be an array of folder names'
        for '.git', ['a/b'];
    refused sub {
        $inotify->watch("$root/file", recursive => 1, on_create => sub ($) { });
    }, 'Not a directory';
};

done_testing;

use v5.36;
use lib 't/lib';

use Cwd        qw(getcwd);
use File::Temp qw(tempdir);
use Linux::Event::Kernel::Inotify;
use Local::Loop    qw(holding warnings_of);
use Local::Sockets qw(settle);
use Local::Test    qw(exception fd_count loop_sleeps refused wait_for);
use Test::More;

my $INOTIFY = 'Linux::Event::Kernel::Inotify';
my $loop    = Linux::Event::Loop->new;
my @log;

sub start (%options) { @log = (); return ($INOTIFY->new(loop => $loop, %options), tempdir(CLEANUP => 1)) }
sub touch (@paths)   { open my $file, '>', $_ or die "$_: $!" for @paths }

sub logging ($label, @names) {
    return map {
        my $name = $_;
        ("on_$name" => sub ($event) { push @log, "$label$name" . ($event->name ? ':' . $event->name : '') })
    } @names;
}

sub heard () { settle $loop; return join ' ', splice @log }

subtest 'callbacks run in order, and on_event sees what the Watch receives' => sub {
    my ($inotify, $directory) = start;
    $inotify->watch($directory, logging('', qw(event close_write create)));
    touch "$directory/a";
    is heard, 'create:a event:a close_write:a event:a', 'no open';
    $inotify->close;

    ($inotify, $directory) = start;
    $inotify->watch($directory, logging('', 'event'));
    touch "$directory/a";
    is heard, 'event:a event:a event:a', 'alone, it means everything';
};

subtest 'an Event' => sub {
    my ($inotify, $directory, @events) = start;
    my $watch = $inotify->watch(
        "$directory//./",
        map {
            $_ => sub ($event) { push @events, $event }
        } qw(on_moved_from on_moved_to)
    );
    mkdir "$directory/old";
    rename "$directory/old", "$directory/new\xff";
    settle $loop;
    is_deeply [map { $events[1]->$_ } qw(name path is_directory mask)],
        ["new\xff", "$directory/new\xff", 1, $INOTIFY->IN_MOVED_TO | $INOTIFY->IN_ISDIR], 'its fields';
    is $events[0]->watch, $watch, 'its Watch';
    ok $events[0]->cookie && $events[0]->cookie == $events[1]->cookie, 'one cookie for a rename';
    is $INOTIFY->new->watch('a/../b', on_event => sub { })->path, getcwd . '/a/../b',
        'a path is made absolute';
};

subtest 'attachment is all or nothing' => sub {
    my ($directory, $inotify) = (tempdir(CLEANUP => 1), $INOTIFY->new);
    my @watches = map { $inotify->watch($_, logging('', 'attrib')) } $directory, "$directory/late";
    my $before  = fd_count;
    like exception(sub { $loop->add($inotify) }), qr{\Ainotify_add_watch \Q$directory\E/late: No such file},
        'it fails';
    is_deeply [$inotify->state, fd_count, map { $_->state } @watches],
        ['unattached', $before, ('pending') x 2], 'whole';
    touch "$directory/late";
    $loop->add($inotify);
    is_deeply [map { $_->state } @watches], [('active') x 2], 'and may be tried again';
    like exception(sub { $inotify->watch("$directory/late", only_dir => 1, logging('', 'event')) }),
        qr/Not a directory/, 'only_dir';
    is $inotify->watch_count, 2, 'a failed watch is not counted';
    $inotify->close;
};

subtest 'Watches of one inode are independent' => sub {
    my ($inotify, $directory) = start;
    touch "$directory/file";
    link "$directory/file", "$directory/link" or die "link: $!";
    my $first  = $inotify->watch("$directory/file", logging('1', qw(open ignored)));
    my $second = $inotify->watch("$directory/link", logging('2', qw(open close_write ignored)));
    my $third  = $inotify->watch("$directory/link", logging('3', qw(delete_self)));
    rename "$directory/file", "$directory/moved";
    touch "$directory/moved", "$directory/file";
    is heard, '1open 2open 2close_write', 'in order of creation, following the inode';
    refused sub { $inotify->watch("$directory/link", excl_unlink => 1, logging('', 'open')) },
        'excl_unlink must match';
    $first->cancel;
    touch "$directory/moved";
    is heard, '2open 2close_write', 'cancelling one leaves the others';
    unlink "$directory/moved", "$directory/link";
    is heard, '3delete_self 2ignored', 'the kernel ends them all';
    is_deeply [$inotify->watch_count, map { $_->state } $first, $second, $third],
        [0, qw(cancelled ignored ignored)], 'states';
};

subtest 'cancel and close take effect inside a record' => sub {
    for my $ending (sub ($watch) { $watch->cancel }, sub ($watch) { $watch->inotify->close }) {
        my ($inotify, $directory) = start;
        my $watch = $inotify->watch(
            $directory,
            logging('', qw(event ignored)),
            on_create => sub ($event) { $ending->($event->watch) }
        );
        touch "$directory/a", "$directory/b";
        is heard, '', 'nothing follows: ' . ($watch->state eq 'active' ? 'ended' : $watch->state);
        ok $watch->is_terminal, 'it is terminal';
    }
};

subtest 'an exception abandons its record and keeps the later ones' => sub {
    my ($inotify, $directory) = start;
    $inotify->watch($directory, on_create => sub ($event) { die "broken\n" if $event->name eq 'a' });
    $inotify->watch($directory, logging('', 'create'));
    touch map { "$directory/$_" } qw(a b c);
    is exception(sub { $loop->poll }), "broken\n",          'it leaves the driver';
    is heard,                          'create:b create:c', 'the next drive goes on';
};

subtest 'a turn delivers at most 256 records' => sub {
    my ($inotify, $directory) = start;
    $inotify->watch($directory, logging('', 'create'));
    touch map { "$directory/$_" } 1 .. 600;
    is_deeply [map { $loop->run_once(30_000); scalar @log } 1 .. 3], [256, 512, 600],
        'the rest needs no new change';
    loop_sleeps $loop;
    $inotify->close;
};

subtest 'an overflow is reported, and the Watches go on' => sub {
    open my $setting, '<', '/proc/sys/fs/inotify/max_queued_events'
        or plan skip_all => "no limit to read: $!";
    my $limit = readline $setting;
    plan skip_all => 'the queue is too long to fill' if $limit > 200_000;
    for my $has_callback (1, 0) {
        my $overflows = 0;
        my ($inotify, $directory) = start($has_callback ? (on_overflow => sub ($) { $overflows++ }) : ());
        touch my @files = map { "$directory/$_" } qw(a b);
        $inotify->watch($directory, on_attrib => sub ($) { }, logging('', 'create'));
        mkdir my $folder = tempdir(CLEANUP => 1) . '/folder';
        my $watch = $inotify->watch($folder, logging('', qw(create ignored)));
        utime undef, undef, @files for 0 .. $limit / 2;
        rmdir $folder or die "rmdir: $!";
        my $error = exception(sub {
            wait_for $loop, sub { $overflows }
        });
        is $error, $has_callback ? undef : "Linux::Event Inotify queue overflow\n",
            'by callback or exception';
        is_deeply [heard, $watch->state], ['ignored', 'ignored'],
            'a Watch whose last records were lost still ends';
        touch "$directory/c";
        is heard, 'create:c', 'later changes arrive';
        $inotify->close;
    }
};

subtest 'a file that is replaced' => sub {
    my ($inotify, $directory) = start;
    touch my $path = "$directory/settings";
    my $save  = sub { touch "$path.new"; rename "$path.new", $path or die "rename: $!" };
    my $told  = $inotify->watch($path, logging('told ', qw(modify ignored)));
    my $watch = $inotify->watch($path, logging('',      qw(modify close_write)));
    $save->();
    is_deeply [sort(split /(?<!told) /, heard), $told->state],
        ['close_write', 'modify', 'told ignored', 'ignored'],
        'is reported as saved, or as ended to a Watch that asks for that';
    $save->();
    is heard, 'modify close_write', 'each time';
    open my $reader, '<', $path or die "$path: $!";
    $save->();
    is heard, 'modify close_write', 'also while the old file is open';
    close $reader;
    chmod 0600, $path;
    is heard, '', 'and only once';
    unlink $path;
    like join('', warnings_of(sub { heard })), qr/\A[^\n]*\Q$path\E is gone[^\n]*\n\z/,
        'its deletion is a warning';
    is $watch->state, 'ignored', 'and ends the Watch';
    $inotify->close;
};

subtest "a path may be an object, and a switch Perl's own false" => sub {
    my ($inotify) = start;
    my $file = File::Temp->new;
    $inotify->watch($file, only_dir => 1 == 0, logging('', 'modify'));
    syswrite $file, 'x';
    is heard, 'modify', 'the file is watched';
    $inotify->close;
};

subtest 'ownership' => sub {
    my ($inotify, $directory) = start;
    my $freed = 0;
    $inotify->watch($directory,
        on_create => holding(\$freed, sub ($event) { push @log, 'called'; $event->watch->inotify->close }));
    undef $inotify;
    touch "$directory/a";
    is_deeply [heard, $freed], ['called', 1], 'the Loop holds both, until the close';
    my $orphan = $INOTIFY->new->watch($directory, on_event => sub { });
    is_deeply [$orphan->state, $orphan->inotify], ['closed', undef],
        'an unattached Inotify that is dropped closes';
};

subtest 'refusals' => sub {
    my ($inotify, $directory) = start;
    my @valid = (on_event => sub { });
    refused sub { $inotify->watch($_, @valid) }, 'watch(): path must be a nonempty scalar' for undef, '', [];
    refused sub { $inotify->watch("a\0b",     @valid) }, 'path must not contain NUL';
    refused sub { $inotify->watch($directory, on_open => undef) }, 'on_open must be a coderef';
    refused sub { $inotify->watch($directory, @valid, only_dir => $_) }, 'only_dir must be zero or one'
        for undef, 2;
    refused sub { $inotify->watch($directory, @valid, data => 1) }, 'unknown options: data';
    refused sub {
        $inotify->watch($directory, on_ignored => sub { });
    }, 'at least one monitorable callback';
    refused sub { $INOTIFY->new(on_overflow => 1) }, 'on_overflow must be a coderef';
    refused sub { $inotify->close->$_($directory) }, 'Inotify is closed' for qw(watch data);
};

done_testing;

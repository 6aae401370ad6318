use v5.36;
use lib 't/lib';

use File::Copy qw(copy);
use File::Temp qw(tempdir);
use IO::Handle ();
use Linux::Event::Kernel::Timer;
use Linux::Event::Tail;
use Local::Program;
use Local::Test qw(exception fd_count loop_sleeps refused wait_for);
use POSIX       ();
use Test::More;

alarm 280;
my $loop = Linux::Event::Loop->new;
my ($directory, $path, $tail, @lines);

sub writer ($name = $path, $mode = '>>') {
    open my $file, $mode, $name or die "$name: $!";
    $file->autoflush(1);
    return $file;
}

sub append ($text, $name = $path) { print { writer($name) } $text }

sub fresh () {
    $tail->close if $tail;
    $directory = tempdir(CLEANUP => 1);
    ($path, @lines) = "$directory/app.log";
    return;
}

sub follow (%options) {
    return $tail = Linux::Event::Tail->new(
        loop    => $loop,
        path    => $path,
        on_line => sub ($, $line) { push @lines, $line },
        %options
    );
}

# What comes without any wait, and so through inotify.
sub news () {
    $loop->run_once(0) for 1 .. 10;
    return [splice @lines];
}

subtest 'lines' => sub {
    fresh();
    append("old\nhalf");
    follow(max_line => 8);
    is_deeply news(), [], 'it begins at the end, and an unfinished line waits';
    append(" done\r\n\na\rb\n12345678\r");
    is_deeply news(), ['half don', 'e', '', "a\rb"], 'CRLF ends a line too, and a long one comes in pieces';
    append("\n");
    is_deeply news(), ['12345678'], 'a CRLF may be split';
    loop_sleeps($loop);
    $tail->close;
    follow(from => 'start');
    is news()->[0], 'old', 'from start';
};

subtest 'it waits for the file' => sub {
    fresh();
    follow();
    news();
    append("first\n");
    is_deeply news(), ['first'], 'which is read from its start';
    unlink $path;
    append("second\n");
    is_deeply news(), ['second'], 'and again after a deletion';

    fresh();
    follow(path => "$directory/later/app.log");
    news();
    mkdir "$directory/later";
    append("third\n", "$directory/later/app.log");
    wait_for $loop, sub { @lines };
    is_deeply news(), ['third'], 'and for its folder';
};

subtest 'rotation by rename' => sub {
    fresh();
    my $old = writer();
    follow();
    print {$old} "1\n";
    rename $path, "$path.1";
    my $new = writer();
    news();
    print {$old} "2\nno ";
    is_deeply news(), [2], 'the old file is followed while the new one is empty';
    print {$old} 'newline';
    print {$new} "3\n";
    is_deeply news(), ['no newline', 3], 'and is read to its very end first';
    print {$old} "late\n";
    is_deeply news(), ['late'], 'a writer that reopens late is still heard';

    $tail->pause_read;
    for my $number (4 .. 6) { append("$number\n"); rename $path, "$path.$number"; writer(); news() }
    append("7\n");
    is_deeply news(), [], 'a paused Tail is silent';
    $tail->resume_read;
    is_deeply news(), [4 .. 7], 'and loses no file';

    rename $path, "$path.away";
    append("8\n");
    news();
    rename "$path.away", $path;
    append("9\n");
    is_deeply news(), [9], 'a file that comes back is not read again';
};

subtest 'a rotated file is closed in the end' => sub {
    require Linux::Event::Test::Clock;
    fresh();
    my $clock = Linux::Event::Test::Clock->new;
    append('');
    follow();
    my $descriptors = fd_count();
    unlink $path;
    append("new\n");
    news();
    $clock->advance(7);
    news();
    is fd_count(), $descriptors, 'once it has been quiet';
    $tail->close;
    is fd_count(), $descriptors - 2, 'and close frees the rest';
};

subtest 'rotation by truncation' => sub {
    fresh();
    append('');
    follow();
    append("first\nrest");
    news();
    truncate $path, 0;
    append("longer than before\n");
    is_deeply news(), ['rest', 'longer than before'], 'is seen although the file has grown again';

    append("unread\n");
    copy $path, "$path.1";
    truncate $path, 0;
    append("new\n");
    is_deeply news(), ['unread', 'new'], 'unread lines are found in the copy';

    my $without_append = writer($path, '>');
    print {$without_append} "before\n";
    news();
    truncate $path, 0;
    print {$without_append} "after\n";
    is_deeply news(), ['after'], 'the hole that a writer without O_APPEND leaves is skipped';
};

subtest 'position' => sub {
    fresh();
    append(join '', map { "line $_\n" } 1 .. 100);
    follow(from => 'start', on_line => sub ($tail, $line) { $tail->close if $line eq 'line 98' });
    news();
    follow(from => $tail->position);
    is_deeply news(), ['line 99', 'line 100'], 'a new Tail goes on after the last line delivered';

    my $round = 0;
    for my $rotate (sub () { rename $path, "$path.1" }, sub () { copy $path, "$path.2"; truncate $path, 0 }) {
        $tail->close;
        append("missed\n");
        $rotate->();
        append('new ' . ++$round . "\n");
        follow(from => $tail->position);
        is_deeply news(), ['missed', "new $round"], 'also across a rotation';
    }
    $tail->close;
    print { writer($path, '>') } "other\n";
    unlink "$path.1", "$path.2";
    follow(from => $tail->position);
    is_deeply news(), ['other'], 'another file is read from its start';
};

subtest 'a long file holds up no Timer, and an exception loses no line' => sub {
    fresh();
    append("line\n" x 20_000);
    my ($count, $ticks) = (0, 0);
    follow(from => 'start', on_line => sub (@) { die "stop\n" if ++$count == 10 });
    is exception(sub { news() }), "stop\n", 'it leaves through the driver';
    my $timer =
        Linux::Event::Kernel::Timer->new(loop => $loop, every => 1e-6, on_timer => sub ($) { $ticks++ });
    wait_for $loop, sub { $count == 20_000 };
    $timer->cancel;
    cmp_ok $ticks, '>', 10, 'Timers ran';
};

subtest 'more Tails than a user has inotify instances' => sub {
    fresh();
    my @tails = map { follow(path => "$path.$_") } 1 .. 200;
    news();
    append("$_\n", "$path.$_") for 1 .. 200;
    is scalar news()->@*, 200, 'all hear at once';
    $_->close for @tails;
};

subtest 'failures' => sub {
    fresh();
    my $error = exception(sub { follow(path => $directory) });
    is_deeply [$error->type, $error->errno, $error->path], ['file', POSIX::EISDIR, $directory], 'a folder';
    my @errors;
    follow(on_error => sub ($, $error) { push @errors, "$error" });
    POSIX::mkfifo($path, 0600);
    for (1 .. 3) { chmod 0600, $path; news() }
    is_deeply \@errors, ["open: not a regular file for $path"], 'a later failure is reported once';
    unlink $path;
    append("fine\n");
    is_deeply news(), ['fine'], 'and the Tail goes on';

    refused sub {
        Linux::Event::Tail->new(on_line => sub (@) { });
    }, 'path is required';
    refused sub { Linux::Event::Tail->new(path => $path) }, 'must define on_line';
    refused sub { follow(from => $_) }, 'from must be start, end or a position' for 'middle', 12, undef;
    refused sub { follow(max_line => 0) }, 'max_line must be at least 1';
};

subtest 'introspection and fork' => sub {
    fresh();
    append('');
    follow();
    is_deeply [map { $_->@{qw(type path position)} } $loop->why_alive->@*], ['tail', $path, $tail->position],
        'why_alive';
    for my $fork (sub () { $loop->fork }, sub () { fork }) {
        my $child = $fork->() // die "fork: $!";
        POSIX::_exit($tail->close->is_terminal ? 0 : 1) if !$child;
        waitpid $child, 0;
        append("$?\n");
        is_deeply news(), [0], 'the end of a copy in a child does not reach the parent';
    }
};

for my $mode ('create', 'copytruncate') {
    subtest "logrotate with $mode" => sub {
        local $ENV{PATH} = "$ENV{PATH}:/usr/sbin";
        plan skip_all => 'needs logrotate' if !Local::Program->is_installed('logrotate');
        fresh();
        append("$path {\n$mode\nrotate 3\ncompress\ndelaycompress\n}\n", "$directory/rules");
        chmod 0644, "$directory/rules";
        my ($log, $written) = (writer(), 0);
        my $write = sub ($count) { print {$log} 'line ', ++$written, "\n" for 1 .. $count };
        follow();

        for my $round (1 .. 6) {
            $write->(500);
            wait_for $loop, sub { @lines == $written };
            $tail->pause_read if $round % 2;
            $write->(500);
            my $logrotate =
                Local::Program->start(qw(logrotate --force --state), "$directory/state", "$directory/rules");
            $loop->run_for(0.02);
            is_deeply [$logrotate->finish], [0, ''], 'rotates';
            $write->(10);
            $log = writer();
            $write->(10);
            $tail->resume_read;
        }
        wait_for $loop, sub { @lines >= $written };
        is_deeply news(), [map { "line $_" } 1 .. $written], 'every line comes once, in order';
    };
}

done_testing;

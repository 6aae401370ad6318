use v5.36;
use lib 't/lib';

use File::Temp qw(tempdir);
use Local::Program;
use Test::More;

alarm 120;
my $root = tempdir(CLEANUP => 1);

# The build says what the file holds, and fails if that is "bad".
my $build =
    'open my $file, "<", shift or exit 1; my $text = <$file> // ""; print "saw $text\n"; exit($text eq "bad")';
my $watcher = Local::Program->perl('examples/rebuild.pl', $root, $^X, '-e', $build, "$root/new/file");
is $watcher->line, "watching $root\n", 'it starts';

# A slow host may cut one burst into two builds, so this waits for the build that saw the text.
sub verdict_on ($text) {
    open my $file, '>', "$root/new/file" or die "file: $!";
    print {$file} $text;
    close $file or die "file: $!";
    1 while ($watcher->line // die 'the watcher has ended') ne "saw $text\n";
    return $watcher->line;
}

mkdir "$root/new" or die "mkdir: $!";
is $watcher->line,     "build failed\n", 'a new directory is a change';
is verdict_on('good'), "build passed\n", 'and is watched from then on';
is verdict_on('bad'),  "build failed\n", 'the status is reported';

done_testing;

use v5.36;

use Cwd qw(getcwd);
use File::Spec;
use File::Temp ();
use List::Util qw(uniq);
use Pod::Simple::SimpleTree;
use Test::More;

use lib 't/lib';
use Local::Modules qw(absent_framework is_public modules page_file pages);
use Local::Test    qw(run_perl);

# The programs run in other directories, and must not wait for a terminal.
local @INC = map { ref ? $_ : File::Spec->rel2abs($_) } @INC;
open STDIN, '<', '/dev/null' or die "/dev/null: $!";

my %needs_synopsis = map { $_ => 1 } grep { is_public($_) } modules();

for my $name (uniq sort(pages(), keys %needs_synopsis)) {
    my $program = synopsis_of(page_file($name));
    next if !$program && !$needs_synopsis{$name};    # A guide need not have one.

    subtest $name => sub {
        my $absent = absent_framework($name);
        plan skip_all => "needs $absent" if $absent && $program;
        ok $program, 'has a synopsis' or return;
        my ($status, $output) = run_in_empty_directory($program);
        is $status, 0, 'the synopsis ends by itself, with status 0' or diag $output;
    };
}

done_testing;

# The verbatim paragraphs under SYNOPSIS, with the page's own line numbers.
sub synopsis_of ($file) {
    return '' unless -f $file;
    my (undef, undef, @nodes) = Pod::Simple::SimpleTree->new->parse_file($file)->root->@*;
    my ($section, $program) = ('', '');
    for my $node (@nodes) {
        my ($type, $attributes, $text) = @$node;
        $section = $text if $type eq 'head1';
        $program .= "#line $attributes->{start_line} $file\n$text\n"
            if $section eq 'SYNOPSIS' && $type eq 'Verbatim';
    }
    return $program;
}

sub run_in_empty_directory ($program) {
    my ($root, $directory) = (getcwd(), File::Temp->newdir);
    chdir $directory or die "$directory: $!";
    open my $script, '>:encoding(UTF-8)', 'synopsis.pl' or die "synopsis.pl: $!";
    print {$script} $program;
    close $script or die "synopsis.pl: $!";
    my @result = run_perl('synopsis.pl');
    chdir $root or die "$root: $!";
    return @result;
}

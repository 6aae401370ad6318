package Local::Manual;

# The programs that the manual's pages show.

use v5.36;

use Exporter qw(import);
use Pod::Simple::SimpleTree;

our @EXPORT_OK = qw(programs_in);

# A program is a verbatim block that starts with `use v5.36`. Each comes as a hash: its `heading`, its
# `source`, and the `output` that follows the words "It prints:", if they come next.
sub programs_in ($file) {
    my (undef, undef, @nodes) = Pod::Simple::SimpleTree->new->parse_file($file)->root->@*;
    my ($heading, @programs);
    while (my $node = shift @nodes) {
        my ($type, undef, $text) = @$node;
        $heading = $text if $type =~ /\Ahead/;
        next if $type ne 'Verbatim' || $text !~ /\A +use v5\.36;/;

        my $has_output = @nodes > 1 && $nodes[0][2] eq 'It prints:';
        my $output     = $has_output ? unindent($nodes[1][2]) : undef;
        push @programs, { heading => $heading, source => unindent($text), output => $output };
    }
    return @programs;
}

sub unindent ($text) { return "$text\n" =~ s/^ {4}//mgr }

1;

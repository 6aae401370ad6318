use v5.36;

use List::Util qw(uniq);
use mro;
use Pod::Simple::SimpleTree;
use Sub::Util qw(subname);
use Symbol    qw(qualify_to_ref);
use Test::More;

use lib 't/lib';
use Local::Modules qw(framework is_public modules page_file pages);

# Pod::Coverage would overlook most of the interface, which public classes inherit from private ones.
for my $class (grep { is_public($_) } modules()) {
    require($class =~ s{::}{/}gr . '.pm');
    my @ancestry = mro::get_linear_isa($class)->@*;
    my @methods  = uniq map { methods_of($_) } grep { $_ eq $class || !is_public($_) } @ancestry;

    # Byte streams share one page, and the Loop has several. A framework's manual covers what its back
    # end overrides.
    my @chapters   = $class eq 'Linux::Event::Loop' ? grep { /\A\Q$class\E::/ } pages() : ();
    my @pages      = (@ancestry, @chapters, $class =~ /\ALinux::Event::IO::/ ? 'Linux::Event::IO' : ());
    my @overridden = framework($class) ? map { methods_of($_) } @ancestry[1 .. $#ancestry] : ();
    my %documented = map { $_ => 1 } @overridden, map { entries_of(page_file($_)) } @pages;

    ok -f page_file($class), "$class has a page";
    is join(' ', sort grep { !$documented{$_} } @methods), '', "$class has no undocumented method";
}

done_testing;

# Lower-case subs that our own packages define: not imports, private subs or Perl's hooks.
sub methods_of ($package) {
    my $stash = *{ qualify_to_ref("${package}::") }{HASH};
    return grep {
        my $code =
            /\A(?!(?:bootstrap|import|unimport)\z)[a-z]\w*\z/ && *{ qualify_to_ref($_, $package) }{CODE};
        $code && subname($code) =~ /\A(?:\Q$package\E::\w+\z|Linux::Event::.*(?:\b$_|__ANON__)\z)/;
    } keys %$stash;
}

# The words of a page's subheadings and list items.
sub entries_of ($file) {
    return unless -f $file;
    return map { /\w+/g } headings(Pod::Simple::SimpleTree->new->parse_file($file)->root);
}

sub headings ($node) {
    my ($type, undef, @children) = @$node;
    return text_of($node) if $type =~ /\A(?:head[2-4]|item-text)\z/;
    return map { headings($_) } grep { ref } @children;
}

sub text_of ($node) {
    return ref $node ? join '', map { text_of($_) } $node->@[2 .. $#$node] : $node;
}

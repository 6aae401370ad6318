package Local::FastXS;

# Whether to build with xs/fast/, which uses Perl's internals, or with xs/plain/. See docs/xs.md.
# Like Makefile.PL, this keeps to old syntax.

use strict;
use warnings;

use Config;

# The series on which t/ has passed with xs/fast/. tools/check-platforms tests the newest.
my %IS_TESTED = map { $_ => 1 } qw(5.36 5.42);

# `$choice` is the value of LINUX_EVENT_FAST_XS. `%perl` stands in for facts about this Perl.
sub is_wanted {
    my ($choice, %perl) = @_;
    my $series  = $perl{series}  || "$Config{PERL_REVISION}.$Config{PERL_VERSION}";
    my $options = $perl{options} || join ' ', $Config{ccflags}, Config::bincompat_options(),
        Config::non_bincompat_options();
    my $counts_stack = $options =~ /PERL_RC_STACK/;

    return $IS_TESTED{$series} && !$counts_stack ? 1 : 0      if !defined $choice || $choice eq '';
    die "LINUX_EVENT_FAST_XS must be 0 or 1, not '$choice'\n" if $choice !~ /\A[01]\z/;
    die "LINUX_EVENT_FAST_XS=1 needs a Perl built without PERL_RC_STACK\n" if $choice && $counts_stack;
    return 0 + $choice;
}

1;

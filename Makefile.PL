# This file and inc/Local/Prerequisites.pm keep to old syntax, so that an old Perl can say it is too old.
use strict;
use warnings;

use lib 'inc';
use ExtUtils::MakeMaker;
use File::Find qw(find);
use Local::FastXS;
use Local::Prerequisites;

my @configure_arguments = @ARGV;

# CPAN testers read "status 0 and no Makefile" as "cannot be built here", and not as a failure.
if (my @missing = Local::Prerequisites::missing(parse_overrides(@ARGV))) {
    unlink 'Makefile';
    print {*STDERR} "Linux::Event cannot be built here.\n", map { "\n$_" } @missing;
    exit 0;
}

my $variant = Local::FastXS::is_wanted($ENV{LINUX_EVENT_FAST_XS}) ? 'fast' : 'plain';
print "Using xs/$variant/\n";

WriteMakefile(
    NAME               => 'Linux::Event',
    VERSION_FROM       => 'lib/Linux/Event.pm',
    ABSTRACT           => 'Linux-native event loop, timers and sockets on a Rust core',
    AUTHOR             => 'The Linux::Event maintainers',
    LICENSE            => 'perl_5',
    MIN_PERL_VERSION   => '5.036',
    CONFIGURE_REQUIRES => { 'ExtUtils::MakeMaker' => '7.64' },
    NORECURS           => 1,
    PM                 => { map { $_ => "blib/$_" } installed_files() },

    # inc/build.mk generates the one C file, and builds the library that it links.
    C           => [],
    OBJECT      => 'Event.generated$(OBJ_EXT)',
    DEFINE      => '-fno-plt',
    INC         => "-Ixs -Ixs/$variant -Ilib/Linux/Event/include",
    dynamic_lib => { OTHERLDFLAGS => '$(CORE_LDFLAGS)' },

    test      => { TESTS => '$(sort $(shell find t -name "*.t"))' },
    clean     => { FILES => 'Event.generated.*' },
    realclean => { FILES => 'target' },
);

# `perl Makefile.PL CC=clang` must check clang.
sub parse_overrides {
    my @arguments = @_;
    return map { /\A(\w+)=(.*)\z/s ? (uc $1, $2) : () } @arguments;
}

sub installed_files {
    my @files;
    find({ no_chdir => 1, wanted => sub { push @files, $_ if m{/\w+\.(?:pm|pod|h)\z} } }, 'lib');
    return @files;
}

sub shell_word {
    my ($word) = @_;
    $word =~ s/'/'\\''/g;
    $word =~ s/\$/\$\$/g;
    return "'$word'";
}

# PM names all that is installed. Left to scan, MakeMaker warns about README.pod.
sub MY::libscan {
    my (undef, $path) = @_;
    return $path eq 'README.pod' ? '' : $path;
}

# MakeMaker's own rule cleans the tree and stops. With this one, make carries on with the new Makefile.
sub MY::makefile {
    my $arguments = join ' ', map { shell_word($_) } @configure_arguments;
    my $choice    = shell_word(defined $ENV{LINUX_EVENT_FAST_XS} ? $ENV{LINUX_EVENT_FAST_XS} : '');
    return <<"END";
\$(OBJECT) : \$(FIRST_MAKEFILE)

\$(FIRST_MAKEFILE) : Makefile.PL inc/build.mk \$(CONFIGDEP)
\t\$(RM_RF) \$(INST_LIB) \$(INST_MAN3DIR) pm_to_blib
\tLINUX_EVENT_FAST_XS=$choice \$(PERLRUN) Makefile.PL $arguments
END
}

# Dist::Zilla makes the release, and tools/author.mk has the rule for MANIFEST.
sub MY::dist_basics {
    return "distclean : realclean\n";
}

sub MY::postamble {
    return "include inc/build.mk\n" . (-e '.git' ? "include tools/author.mk\n" : '');
}

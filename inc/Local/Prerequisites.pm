package Local::Prerequisites;

# Finds what a build lacks. Old syntax only: this must run on the Perl that it turns away.

use strict;
use warnings;

use Config     qw(%Config);
use File::Temp qw(tempdir);

# Returns one paragraph for each missing prerequisite: what is wrong, and how to mend it.
sub missing {
    my (%override) = @_;
    my @wrong_platform = platform();
    return @wrong_platform if @wrong_platform;

    # The XS is compiled by Perl's compiler, and the code that meets OpenSSL by cargo's.
    my $perl_cc    = $override{CC}    || $Config{cc};
    my $cargo_cc   = $ENV{CC}         || 'cc';
    my $pkg_config = $ENV{PKG_CONFIG} || 'pkg-config';
    my @c_tools    = (compiler($perl_cc) || compiler($cargo_cc), pkg_config($pkg_config));
    return (
        @c_tools,
        @c_tools ? () : (glibc($perl_cc), openssl($cargo_cc, $pkg_config)),
        make($override{MAKE} || $Config{make}),
        rust('cargo', $ENV{CARGO} || 'cargo'),
        rust('rustc', $ENV{RUSTC} || 'rustc'),
    );
}

sub platform {
    return problem("OS unsupported: it needs Linux, and this is $^O.", 'Use a Linux machine or container.')
        if $^O ne 'linux';
    my $get_perl =
        'Install one from your distribution, with perlbrew, or from https://www.perl.org/get.html.';
    return problem("It needs Perl 5.36 or newer, and this is Perl $].", $get_perl) if $] < 5.036;
    return problem('It needs a 64-bit Perl, and this one has ' . 8 * $Config{ptrsize} . '-bit pointers.',
        $get_perl)
        if $Config{ptrsize} != 8;
    return;
}

sub compiler {
    my ($cc) = @_;
    return if compiles($cc, '', '#include <sys/epoll.h>');
    return problem("It needs a C compiler, and `$cc` cannot build a program.",
        packages('build-essential', 'gcc'));
}

# Spawning needs posix_spawn_file_actions_addchdir_np.
sub glibc {
    my ($cc) = @_;
    my $check = "#include <features.h>\n#if __GLIBC__ == 2 && __GLIBC_MINOR__ < 29\n#error\n#endif";
    return if compiles($cc, '', $check);
    return problem(
        'It needs glibc 2.29 or newer, and this system has an older one.',
        'Use Debian 11, Ubuntu 20.04, RHEL 9 or later, or a container of one.'
    );
}

sub make {
    my ($make) = @_;
    return if (output_of("$make --version") || '') =~ /GNU Make/;
    return problem("It needs GNU make, and `$make` is missing or is another make.", packages('make', 'make'));
}

sub pkg_config {
    my ($pkg_config) = @_;
    return if defined output_of("$pkg_config --version");
    return problem(
        "It needs pkg-config, and `$pkg_config` does not run.",
        packages('pkg-config', 'pkgconf-pkg-config')
    );
}

sub openssl {
    my ($cc, $pkg_config) = @_;
    my $flags = output_of("$pkg_config --cflags --libs openssl");
    return if defined $flags && compiles($cc, $flags, '#include <openssl/ssl.h>');
    return problem(
        "It needs OpenSSL's headers and library, and pkg-config finds none that compile.",
        packages('libssl-dev', 'openssl-devel'),
        'For an OpenSSL in another place, set PKG_CONFIG_PATH.'
    );
}

sub rust {
    my ($name, $command) = @_;
    my $minimum = minimum_rust();
    my ($found) = (output_of("$command --version") || '') =~ /^\w+ (\d+\.\d+)/;
    return if $found && version_number($found) >= version_number($minimum);
    return problem(
        "It needs $name $minimum or newer, and "
            . ($found ? "this is $name $found." : "`$command` does not run."),
        'Install Rust from https://rustup.rs, or run `rustup update stable`.'
    );
}

sub minimum_rust {
    open my $manifest, '<', 'Cargo.toml' or die "Cargo.toml: $!\n";
    my ($version) = map { /^rust-version = "(\d+\.\d+)/ } <$manifest>;
    return $version || die "Cargo.toml has no rust-version\n";
}

sub version_number {
    my ($version) = @_;
    my ($major, $minor) = split /\./, $version;
    return 1000 * $major + $minor;
}

sub compiles {
    my ($cc, $flags, $include) = @_;
    my $directory = tempdir(CLEANUP => 1);
    open my $source, '>', "$directory/probe.c" or die "$directory/probe.c: $!\n";
    print {$source} "$include\nint main(void) { return 0; }\n";
    close $source or die "$directory/probe.c: $!\n";
    local $ENV{PROBE} = "$directory/probe";
    return defined output_of(qq{$cc -o "\$PROBE" "\$PROBE.c" $flags});
}

# Undefined if the command fails. It goes through the shell, as it will in the Makefile: CC may hold words.
sub output_of {
    my ($command) = @_;
    my $output = qx{exec 2>/dev/null; $command};
    return $? == 0 ? join ' ', split ' ', $output : undef;
}

sub packages {
    my ($debian, $fedora) = @_;
    return ("Debian, Ubuntu: apt-get install $debian", "Fedora, RHEL:   dnf install $fedora");
}

sub problem {
    my ($what, @remedies) = @_;
    return join '', "$what\n", map { "    $_\n" } @remedies;
}

1;

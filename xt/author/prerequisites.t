use v5.36;

use Config     qw(%Config);
use Cwd        qw(getcwd);
use File::Temp ();
use List::Util qw(first uniq);
use Test::More;

use lib 't/lib';
use Local::Test qw(run_perl);

my $root  = getcwd();
my @TOOLS = uniq($Config{cc}, qw(cc as ld make pkg-config cargo rustc));

# Each row: the promise, how the machine differs from this one, and what Makefile.PL must say.
my @refusals = (
    ['not Linux',       { perl      => '$^O = "freebsd"' },  qr/OS unsupported.*freebsd/],
    ['an old Perl',     { perl      => '*] = \"5.034001"' }, qr/Perl 5\.36 or newer.*5\.034001.*perlbrew/s],
    ['a 32-bit Perl',   { perl      => 'tied(%Config)->{ptrsize} = 4' }, qr/64-bit Perl.*32-bit/],
    ['no compiler',     { without   => [$Config{cc}] },            qr/C compiler.*install build-essential/s],
    ['no such CC',      { arguments => ['CC=absent-cc'] },         qr/`absent-cc` cannot build/],
    ['no cc for cargo', { without   => ['cc'] },                   qr/`cc` cannot build/],
    ['no make',         { without   => ['make'] },                 qr/GNU make.*install make/s],
    ['another make',    { fake      => { make => 'bmake 2020' } }, qr/GNU make.*install make/s],
    ['no pkg-config',   { without   => ['pkg-config'] },           qr/needs pkg-config.*install pkg-config/s],
    [
        'no OpenSSL',
        { env => { PKG_CONFIG_LIBDIR => '/dev/null', PKG_CONFIG_PATH => '' } },
        qr/OpenSSL's headers.*libssl-dev/s
    ],
    ['an old glibc', { glibc   => 28 },        qr/glibc 2\.29 or newer/],
    ['no cargo',     { without => ['cargo'] }, qr/cargo 1\.85 or newer.*does not run.*rustup/s],
    ['an old cargo', { fake    => { cargo => 'cargo 1.84.1' } }, qr/cargo 1\.85 or newer.*cargo 1\.84/],
    ['an old rustc', { fake    => { rustc => 'rustc 1.9.0' } },  qr/rustc 1\.85 or newer.*rustc 1\.9\b/],
    ['two misses',   { without => [qw(make rustc)] },            qr/GNU make.*needs rustc/s],
);

for my $row (@refusals) {
    my ($name, $machine, $message) = @$row;
    subtest "$name is named, and no Makefile is left" => sub {
        my ($status, $output, $has_makefile) = configure(%$machine);
        is $status, 0, 'status';
        like $output, $message, 'message';
        ok !$has_makefile, 'no Makefile';
    };
}

for my $version (qw(1.85.0 1.100.0-nightly 2.0.0)) {
    subtest "Rust $version is enough" => sub {
        my ($status, $output, $has_makefile) =
            configure(fake => { map { $_ => "$_ $version" } qw(cargo rustc) });
        is $status, 0, 'status';
        like $output, qr/Writing Makefile/, 'message';
        ok $has_makefile, 'a Makefile';
    };
}

done_testing;

# Runs Makefile.PL in a scratch tree, which holds a Makefile from an earlier run.
sub configure (%machine) {
    my $tree = File::Temp->newdir;
    link_file("$root/$_", "$tree/$_") for qw(Makefile.PL Cargo.toml inc lib);
    write_file("$tree/Makefile", "clean:\n");

    my $bin = tool_directory(%machine);
    local %ENV = (%ENV, PATH => "$bin", ($machine{env} // {})->%*);
    delete @ENV{qw(CC CARGO RUSTC PKG_CONFIG MAKE)};
    local $ENV{CPATH} = "$bin";
    write_file("$bin/features.h",
        "#include_next <features.h>\n#undef __GLIBC_MINOR__\n#define __GLIBC_MINOR__ $machine{glibc}\n")
        if $machine{glibc};

    # MakeMaker is loaded first, so that only our checks see the pretence.
    my $program = join ';', 'use Config; use ExtUtils::MakeMaker; use File::Temp', 'chdir shift or die $!',
        $machine{perl} // (), 'do "./Makefile.PL"; die $@ if $@';
    my @result = run_perl('-e', $program, "$tree", ($machine{arguments} // [])->@*);
    return (@result, -e "$tree/Makefile");
}

sub tool_directory (%machine) {
    my $bin = File::Temp->newdir;
    for my $tool (@TOOLS) {
        next if grep { $_ eq $tool } ($machine{without} // [])->@*;
        if (my $version = $machine{fake}{$tool}) {
            write_file("$bin/$tool", "#!/bin/sh\necho '$version'\n");
            chmod 0755, "$bin/$tool" or die "$bin/$tool: $!";
        }
        else {
            link_file(first(sub { -x }, map { "$_/$tool" } split /:/, $ENV{PATH}), "$bin/$tool");
        }
    }
    return $bin;
}

sub link_file ($from, $to) {
    symlink $from, $to or die "$to: $!";
}

sub write_file ($path, $text) {
    open my $file, '>', $path or die "$path: $!";
    print {$file} $text;
    close $file or die "$path: $!";
}

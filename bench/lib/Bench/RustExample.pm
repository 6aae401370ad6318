package Bench::RustExample;

# Builds an example of crates/perl-xs for this perl, and returns the path of its library.

use v5.36;

use Exporter       qw(import);
use File::Basename qw(dirname);
use File::Spec     ();

our @EXPORT_OK = qw(build_example);

my $ROOT = File::Spec->rel2abs(dirname(__FILE__) . '/../../..');

sub build_example ($name) {
    my $target = ($ENV{CARGO_TARGET_DIR} // "$ROOT/target") . '/perl-xs';
    local $ENV{PERL} = $^X;
    my @paths = ('--manifest-path', "$ROOT/crates/perl-xs/Cargo.toml", '--target-dir', $target);
    system(qw(cargo build --quiet --locked --release --example), $name, @paths) == 0
        or die "cannot build the example $name\n";
    return "$target/release/examples/lib$name.so";
}

1;

package inc::Release;

# A Dist::Zilla plugin that reads from the tree what dist.ini would otherwise have to repeat.

use v5.36;

use Dist::Zilla::File::OnDisk;
use ExtUtils::Manifest qw(maniread);
use List::Util         qw(uniq);
use Module::Metadata;
use Moose;

with map { "Dist::Zilla::Role::$_" } qw(FileGatherer MetaProvider VersionProvider);

# The release gets a MANIFEST of its own, which also lists the vendored crates.
sub gather_files ($self) {
    for my $name (grep { $_ ne 'MANIFEST' } sort keys maniread()->%*) {
        my $mode = (stat $name)[2] // $self->log_fatal("$name is in MANIFEST, but: $!");
        $self->add_file(Dist::Zilla::File::OnDisk->new(name => $name, mode => $mode & oct 755));
    }
}

sub provide_version ($self) {
    return Module::Metadata->new_from_file('lib/Linux/Event.pm')->version->stringify;
}

# `provides` leaves out a package that has a private part in its name.
sub metadata ($self) {
    my @modules  = grep { m{\Alib/.*\.pm\z} } keys maniread()->%*;
    my @packages = map  { Module::Metadata->new_from_file($_)->packages_inside } @modules;
    return {
        provides => Module::Metadata->provides(version => 2, dir => 'lib'),
        no_index => { package => [uniq sort grep { /::_/ } @packages] },
    };
}

__PACKAGE__->meta->make_immutable;

1;

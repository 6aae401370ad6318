package Linux::Event::Kernel::Inotify::Event;

use v5.36;

our $VERSION = '0.300';

my $IS_DIRECTORY = 0x40000000;

sub watch        ($self) { $self->{watch} }
sub name         ($self) { $self->{name} }
sub mask         ($self) { $self->{mask} }
sub cookie       ($self) { $self->{cookie} }
sub is_directory ($self) { $self->{mask} & $IS_DIRECTORY ? 1 : 0 }

sub path ($self) {
    return $self->{path} if defined $self->{path};
    my $watched = $self->{watch}->path;
    return defined $self->{name} ? ($watched =~ s{/\z}{}r) . "/$self->{name}" : $watched;
}

1;

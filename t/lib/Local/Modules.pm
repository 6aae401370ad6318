package Local::Modules;

# The modules and manual pages under lib/, for tests that visit them all.

use v5.36;

use Exporter   qw(import);
use File::Find qw(find);
use List::Util qw(any);

our @EXPORT_OK = qw(absent_framework framework is_installed is_public modules page_file pages);

my %FRAMEWORK = (
    'AnyEvent::Impl::LinuxEvent'   => 'AnyEvent',
    'Future::IO::Impl::LinuxEvent' => 'Future::IO',
    'IO::Async::Loop::LinuxEvent'  => 'IO::Async::Loop',
    'Mojo::Reactor::LinuxEvent'    => 'Mojo::Reactor',
    'POE::Loop::LinuxEvent'        => 'POE',
);

my %NEEDS = ('Linux::Event::_Operation::Future' => 'Future', 'Linux::Event::Await' => 'Future::AsyncAwait');

sub modules () { names_of('pm') }
sub pages ()   { names_of('pod') }
sub page_file ($name) { 'lib/' . path_of($name) . '.pod' }
sub is_public ($name) { $name !~ /::_/ }

# The framework that a back end, or a package under it, plugs into.
sub framework ($name) { $FRAMEWORK{ $name =~ s/::LinuxEvent\K::.*//r } }

sub absent_framework ($name) {
    my $framework = $NEEDS{$name} // framework($name) // return undef;
    return is_installed($framework) ? undef : $framework;
}

sub is_installed ($name) {
    my $file = path_of($name) . '.pm';
    return any { -f "$_/$file" } @INC;
}

sub path_of ($name) { $name =~ s{::}{/}gr }

sub names_of ($extension) {
    my @paths;
    find({ no_chdir => 1, wanted => sub { push @paths, m{\Alib/([\w/]+)\.$extension\z} } }, 'lib');
    return map { s{/}{::}gr } sort @paths;
}

1;

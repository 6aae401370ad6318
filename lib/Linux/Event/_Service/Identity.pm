package Linux::Event::_Service::Identity;

# The user and group that a Service runs as.

use v5.36;

use Config qw(%Config);
use POSIX  ();

use Linux::Event::_Core::Native  qw(call_runtime);
use Linux::Event::_Core::Refusal qw(refuse);

our $VERSION = '0.300';

# Each is a name, a number or undef.
sub new ($class, $user, $group) {
    my %self;
    if (defined $user) {
        my @entry = $user =~ /\A[0-9]+\z/ ? getpwuid $user : getpwnam $user;
        @self{qw(name uid gid)} = @entry ? @entry[0, 2, 3] : refuse("there is no user $user");
    }
    if (defined $group) {
        $self{gid} = $group =~ /\A[0-9]+\z/ ? 0 + $group : getgrnam($group)
            // refuse("there is no group $group");
    }
    return bless \%self, $class;
}

# The socket files change owner too, so that they can still be removed at the end.
sub assume ($self, @socket_files) {
    my ($uid, $gid) = ($self->{uid} // $>, $self->{gid} // return);
    return if $> != 0 && $uid == $> && $uid == $< && $gid == $) && $gid == $(;
    refuse('only root may change user or group') if $> != 0;
    POSIX::lchown($uid, $gid, $_) or refuse("cannot change the owner of $_: $!") for @socket_files;

    # Config loads its signal names on first use, and the new user may be unable to search @INC.
    refuse('this Perl lists no signals') if !$Config{sig_name};
    call_runtime('worker.change_identity', $self->@{qw(name uid gid)});
    return;
}

1;

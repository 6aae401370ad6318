package Linux::Event::_Core::Refusal;

# The text of a refusal: the method that the program called, the reason, and the place of that call.

use v5.36;

use Exporter ();

use Linux::Event::Error ();

our $VERSION   = '0.300';
our @EXPORT_OK = qw(hook_error refuse unknown_options warn_of_discarded);

# A module that imports from here is part of the library, so neither a refusal nor Carp blames its lines.
# Its name alone would not tell, since other distributions have packages under Linux::Event too.
sub import {    ## no critic (RequireArgUnpacking)
    my $package = caller;
    $Carp::Internal{$package} = 1 if $package =~ /\ALinux::Event::/;
    goto &Exporter::import;
}

sub refuse ($reason) {
    die message($reason, undef, 0);
}

# For a constructor that was called in void context without `loop`.
sub warn_of_discarded ($object, $method = 'new') {
    my $reason = 'nothing will happen: the new ' . ref($object) . ' has no loop, and is thrown away';
    return warn message("$reason; give `loop`, or keep the object and add it to a Loop", $method, 0);
}

# The Error to throw when configure_socket has died.
sub hook_error ($message, %fields) {
    my %error = (type => 'socket_configuration', operation => 'configure_socket', message => $message);
    my $error = Linux::Event::Error->new(%error, %fields);
    $error->{thrown_at} = message('', undef, 1);
    return $error;
}

# `$method` is the XS sub that refused, if one did. A bare reason is not put after a method's name.
sub message ($reason, $method, $is_bare) {
    my ($depth, $file, $line) = (0, __FILE__, __LINE__);
    while (my @frame = caller $depth++) {
        ($file, $line) = @frame[1, 2];
        $method = $1 if $frame[3] =~ /(?<!::Refusal)::([a-z]\w*)\z/;
        last if !$Carp::Internal{ $frame[0] } && $frame[0] !~ /\ALinux::Event::_/;
    }
    return ($is_bare || !defined $method ? '' : "$method(): ") . "$reason at $file line $line.\n";
}

sub unknown_options ($keys) {
    my %unique = map { ($_ // '') => 1 } @$keys;
    return 'unknown options: ' . join ', ', sort keys %unique;
}

1;

package Linux::Event::_Core::SignalNames;

# Signal names, as this system numbers them.

use v5.36;

use Linux::Event::_Core::Options qw(system_bytes);

our $VERSION = '0.300';

# The number of a name such as INT or SIGINT, or a positive integer itself; otherwise undef.
sub number ($signal) {
    state $by_name;
    my $text = system_bytes($signal) // '';
    return 0 + $text if $text =~ /\A[0-9]+\z/ && $text > 0;
    $by_name //= _names();
    return $by_name->{ $text =~ s/\ASIG//r };
}

sub _names () {
    local $@ = undef;
    require Config;
    my %number;
    @number{ split ' ', $Config::Config{sig_name} } = map { 0 + $_ } split ' ', $Config::Config{sig_num};
    delete $number{ZERO};
    return \%number;
}

1;

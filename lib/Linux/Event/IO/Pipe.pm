package Linux::Event::IO::Pipe;

use v5.36;

use parent 'Linux::Event::_ByteStream';

our $VERSION = '0.200';

my %RULES = (Linux::Event::_Adoption::rules(), Linux::Event::_Adoption::handle_rules());

sub new ($class, @options) {
    return Linux::Event::_Adoption::new_on_handles($class, \%RULES, \&_complaint_about, @options);
}

sub _complaint_about ($handle) {
    return defined Linux::Event::_Handles::descriptor_of($handle)
        && -p $handle ? undef : 'is not a pipe or FIFO';
}

1;

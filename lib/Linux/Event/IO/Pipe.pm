package Linux::Event::IO::Pipe;

use v5.36;

use parent 'Linux::Event::_Stream::Base';

use Linux::Event::_Core::Refusal;

our $VERSION = '0.200';

my %RULES = (Linux::Event::_Stream::Construct::rules(), Linux::Event::_Stream::Construct::handle_rules());

sub new ($class, @options) {
    return Linux::Event::_Stream::Construct::new_on_handles($class, \%RULES, \&_complaint_about, @options);
}

sub _complaint_about ($handle) {
    return defined Linux::Event::_Core::Handles::descriptor_of($handle)
        && -p $handle ? undef : 'is not a pipe or FIFO';
}

1;

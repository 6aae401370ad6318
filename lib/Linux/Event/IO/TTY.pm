package Linux::Event::IO::TTY;

use v5.36;

use parent 'Linux::Event::_Stream::Base';

use Linux::Event::_Core::Refusal;

our $VERSION = '0.200';

my %RULES = (
    Linux::Event::_Stream::Construct::rules(),
    Linux::Event::_Stream::Construct::handle_rules(),
    owns_handles => \&Linux::Event::_Core::Options::boolean,
);

sub new ($class, @options) {
    my $self =
        Linux::Event::_Stream::Construct::new_on_handles($class, \%RULES, \&_complaint_about, @options);
    my %options = @options;
    Linux::Event::_Core::Native::private_hash($self)->{owns_handles} = $options{owns_handles};
    Linux::Event::_Core::Refusal::warn_of_discarded($self) if !$options{loop} && !defined wantarray;
    return $self;
}

sub owns_handles ($self) { Linux::Event::_Core::Native::private_get($self, 'owns_handles') ? 1 : 0 }

sub _complaint_about ($handle) {
    my $is_terminal = defined Linux::Event::_Core::Handles::descriptor_of($handle)
        && -t $handle;    ## no critic (ProhibitInteractiveTest)
    return $is_terminal ? undef : 'is not a TTY or PTY';
}

1;

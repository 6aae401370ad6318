package Local::Recorder;

# Subclasses whose callbacks write down what happened, so that a test compares one string:
#
#     is $near->events, 'message(a) message(b) eof close';
#
# A test's own callback can still record, by calling the method that it replaces.

use v5.36;

use List::Util qw(pairs);
use Symbol     qw(qualify_to_ref);

use Linux::Event::Framer;

my %LIFECYCLE = (
    on_drain => sub ($self) { $self->note('drain') },
    on_eof   => sub ($self) { $self->note('eof') },
    on_close => sub ($self) { $self->note('close') },
    on_error => sub ($self, $error) { $self->note(error => $error->type . '/' . $error->operation) },
);
my %RAW    = (on_data => sub ($self, $bytes) { $self->{input} .= $bytes; $self->note(data => $bytes) });
my %FRAMED = (
    on_message  => sub ($self, $message) { $self->note(message => $message) },
    on_messages => sub ($self, $messages) { $self->note(batch => join ',', @$messages) },
);

# Makes a class and returns its name.
#
#   framer   arguments for Linux::Event::Framer
#   tuning   what stream_tuning returns
#   methods  further methods; undef leaves out a recording one
#   bare     true to leave out all recording callbacks
sub subclass ($parent, %spec) {
    state $count = 0;
    my $class = 'Local::Class' . ++$count;
    @{ *{ qualify_to_ref("${class}::ISA") } } = ($parent, __PACKAGE__);

    my %methods = (
        $spec{bare}   ? () : (%LIFECYCLE, $spec{framer} ? %FRAMED : %RAW),
        $spec{tuning} ? (stream_tuning => sub ($) { %{ $spec{tuning} } }) : (),
        %{ $spec{methods} // {} },
    );
    *{ qualify_to_ref("${class}::$_->[0]") } = $_->[1] for grep { $_->[1] } pairs %methods;

    if (my $framer = $spec{framer}) {
        my $declare = "package $class; Linux::Event::Framer->import(\@\$framer); 1";
        eval $declare or die $@;    ## no critic (ProhibitStringyEval)
    }
    return $class;
}

sub note ($self, $event, $detail = undef) {
    push @{ $self->{events} }, defined $detail ? "$event($detail)" : $event;
    $self->{count}{$event}++;
    return;
}

sub events ($self)         { join ' ', @{ $self->{events} // [] } }
sub count  ($self, $event) { $self->{count}{$event} // 0 }

# All that on_data was given.
sub input ($self) { $self->{input} // '' }

1;

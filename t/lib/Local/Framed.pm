package Local::Framed;

# Makes throw-away classes, since framing belongs to a class and can be declared only once.

use v5.36;

use Exporter qw(import);
use Symbol   qw(qualify_to_ref);

use Linux::Event::Framer ();
use Linux::Event::IO::Sock::Stream;

our @EXPORT_OK = qw(declare_in framed_class subclass_of);

sub subclass_of (@parents) {
    state $count = 0;
    my $class = 'Local::Framed::Class' . ++$count;
    push @{ *{ qualify_to_ref('ISA', $class) } }, @parents;
    return $class;
}

# `import` applies to its caller, and only a string eval can choose a package at run time.
sub declare_in ($class, @declaration) {
    my $source = "package $class; Linux::Event::Framer->import(\@declaration); 1";
    eval $source or die $@;    ## no critic (ProhibitStringyEval)
    return $class;
}

sub framed_class (@declaration) {
    return declare_in(subclass_of('Linux::Event::IO::Sock::Stream'), @declaration);
}

1;

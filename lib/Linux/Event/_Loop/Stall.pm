package Linux::Event::_Loop::Stall;

# Reports of callbacks that blocked the Loop. XS does the timing.

use v5.36;

use Linux::Event::_Core::Native  qw(private_hash private_get);
use Linux::Event::_Core::Options qw(coderef seconds);

our $VERSION = '0.300';

sub set_handler ($loop, $seconds, $handler) {
    $seconds = seconds(seconds => $seconds) if defined $seconds;
    coderef(handler => $handler)            if defined $handler;
    private_hash($loop)->{stall_handler} = defined $seconds ? $handler : undef;
    set_limit($loop, $seconds);
    return;
}

sub obey_environment ($loop) {
    my $limit = $ENV{LINUX_EVENT_STALL};
    set_handler($loop, seconds(LINUX_EVENT_STALL => $limit), undef) if length $limit;
    return;
}

sub report ($loop, $seconds, $object, $name, $code, $table) {

    # If the library wraps the program's callback, the report names the program's.
    my $meta = ref $table eq 'ARRAY' && ref $table->[0] eq 'HASH' ? $table->[0] : {};
    $name = $meta->{slowest}          // $name;
    $code = $meta->{callbacks}{$name} // $code;

    my %report = (seconds => $seconds, object => $object, callback => $name, _locate($code));
    (private_get($loop, 'stall_handler') // \&_warn)->(\%report);
    return;
}

sub _locate ($code) {
    local ($@, $!) = ('', 0);
    require B;
    my $sub       = B::svref_2object($code);
    my $op        = $sub->XSUB  ? undef                 : $sub->ROOT;
    my $statement = $op && $$op ? _first_statement($op) : undef;
    return (
        sub  => Sub::Util::subname($code),
        file => $statement ? $statement->file : $sub->FILE,
        line => $statement ? $statement->line : undef,
    );
}

# A signature is compiled to statements too, which are not the program's.
sub _first_statement ($op) {
    return $op if $op->isa('B::COP') && $op->name ne 'null';
    return undef
        if !($op->flags & B::OPf_KIDS()) || ($op->name eq 'null' && B::ppname($op->targ) eq 'pp_argcheck');
    for (my $child = $op->first; $$child; $child = $child->sibling) {
        return _first_statement($child) // next;
    }
    return undef;
}

sub _warn ($report) {
    my $place = defined $report->{line} ? " at $report->{file} line $report->{line}" : '';
    return warn sprintf "Linux::Event: %s blocked the Loop for %.3f seconds, in %s%s\n",
        $report->@{qw(callback seconds sub)}, $place;
}

1;

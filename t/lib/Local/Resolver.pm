package Local::Resolver;

# A seam for tests: makes a name answer as told, so that no query is sent.

use v5.36;

use Linux::Event::_Core::Native qw(call_runtime);

our $VERSION = '0.300';

# The keys are `addresses` or `error`, and `delay`.
sub script ($name, %answer) {
    call_runtime('runtime.script_name', "$name", \%answer);
    return;
}

1;

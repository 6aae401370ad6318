package Linux::Event::Kernel::Timer;

use v5.36;

use parent 'Linux::Event::_Core::Resource';

use Symbol ();

use Linux::Event::Loop          ();
use Linux::Event::_Core::Native qw(forward hide_imports);

our $VERSION = '0.300';

# `new`, `reschedule`, `cancel`, `abandon` and `now` are XS.
forward(timer => result => qw(deadline expirations interval is_active is_terminal loop state));
hide_imports();

# What XS needs to know of a class. It asks once.
sub _examine ($class) {
    my $attach = $class->can('_attach_to_loop') // 0;
    return [
        *{ Symbol::qualify_to_ref("${class}::", 'main') }{HASH},
        scalar $class->can('on_timer'),
        $attach == Linux::Event::_Core::Resource->can('_attach_to_loop') ? 0 : 1,
    ];
}

1;

package Linux::Event::File;

use v5.36;

use parent 'Linux::Event::_Core::Resource';

use Fcntl        qw(O_ACCMODE O_APPEND O_CREAT O_RDONLY O_RDWR O_TRUNC O_WRONLY);
use IO::Handle   ();
use POSIX        ();
use Scalar::Util qw(tainted);

use Linux::Event::Loop ();
use Linux::Event::_Core::Native
    qw(call callbacks create forward hide_imports operation_with_callback set_callbacks);
use Linux::Event::_Core::Options    qw(apply_common_options check_class_method is_digits pairs);
use Linux::Event::_Core::Refusal    qw(refuse);
use Linux::Event::_Operation::Start qw(operation);

our $VERSION = '0.300';

my %FLAGS = (
    '<'   => O_RDONLY,
    '>'   => O_WRONLY | O_CREAT | O_TRUNC,
    '>>'  => O_WRONLY | O_CREAT | O_APPEND,
    '+<'  => O_RDWR,
    '+>'  => O_RDWR | O_CREAT | O_TRUNC,
    '+>>' => O_RDWR | O_CREAT | O_APPEND,
);

forward(file     => result => qw(is_terminal pending state));
forward(file     => object => 'close');
forward(resource => result => 'loop');
hide_imports();

sub new ($class, @options) {
    check_class_method($class);
    my $options = pairs(@options);
    return apply_common_options(create($class, hash => 'file.new', $options), $options);
}

# These are called at a high rate, mostly with a callback and no option, and that takes one step.
## no critic (RequireArgUnpacking)
sub stat      { operation_with_callback('file.operation', 3, stat      => @_) // _start(stat      => 1, @_) }
sub lstat     { operation_with_callback('file.operation', 3, lstat     => @_) // _start(lstat     => 1, @_) }
sub list      { operation_with_callback('file.operation', 3, list      => @_) // _start(list      => 1, @_) }
sub read_file { operation_with_callback('file.operation', 3, read_file => @_) // _start(read_file => 1, @_) }

sub read_at {
    Linux::Event::_Core::Native::flush_output($_[1]) or _refuse_unflushed();
    return operation_with_callback('file.operation', 5, read_at => @_) // _start(read_at => 3, @_);
}

sub write_at {
    Linux::Event::_Core::Native::flush_output($_[1]) or _refuse_unflushed();
    return operation_with_callback('file.operation', 5, write_at => @_) // _start(write_at => 3, @_);
}

sub append {
    Linux::Event::_Core::Native::flush_output($_[1]) or _refuse_unflushed();
    return operation_with_callback('file.operation', 4, append => @_) // _start(append => 2, @_);
}
## use critic

sub sync ($self, $handle = undef, @tail) {
    Linux::Event::_Core::Native::flush_output($handle) or _refuse_unflushed();
    return _start(sync => 1, $self, $handle, @tail);
}

sub write_file ($self, $path = undef, @rest) { _start(write_file => 2, $self, _untainted($path), @rest) }
sub unlink     ($self, $path = undef, @tail) { _start(unlink     => 1, $self, _untainted($path), @tail) }
sub mkdir      ($self, $path = undef, @tail) { _start(mkdir      => 1, $self, _untainted($path), @tail) }
sub rmdir      ($self, $path = undef, @tail) { _start(rmdir      => 1, $self, _untainted($path), @tail) }

sub rename ($self, $path = undef, $new_path = undef, @tail) {
    return _start(rename => 2, $self, _untainted($path), _untainted($new_path), @tail);
}

sub open ($self, $path = undef, $mode = undef, @tail) {
    my $flags = is_digits($mode) ? $mode : $FLAGS{ $mode // '' }
        // refuse('mode must be <, >, >>, +<, +>, +>> or O_* flags from Fcntl');
    _untainted($_) for $flags & (O_ACCMODE | O_CREAT | O_TRUNC) ? ($path, $mode) : ();
    my $start = sub ($operation, $options) {
        call($self, 'file.start', $operation, $options, open => $path, $flags);
        my $deliver = callbacks($operation);
        set_callbacks($operation,
            sub ($same, $error, $fd = undef) { $deliver->($same, $error // _handle_for($fd, $flags, $path)) }
        );
    };
    return _operation($self, open => \@tail, $start);
}

# The first `$count` of `@tail` are the method's own arguments.
sub _start ($name, $count, $self, @tail) {
    my @arguments = splice @tail, 0, $count;
    return _operation($self, $name, \@tail,
        sub ($operation, $options) { call($self, 'file.start', $operation, $options, $name, @arguments) });
}

sub _operation ($self, $name, $tail, $start) {
    call($self, 'file.check_active');
    return operation(call($self, 'resource.loop'), $name, $tail, $start, 1);
}

sub _refuse_unflushed () { refuse("cannot flush what was printed to the handle: $!") }

# As Perl's own functions that change files do under -T.
sub _untainted ($value) {
    return $value if !${^TAINT} || !tainted(ref $value ? "$value" : $value);
    refuse('Insecure dependency while running with -T switch') if ${^TAINT} > 0;
    warn Linux::Event::_Core::Refusal::message('Insecure dependency while running with -t switch', undef, 0);
    return $value;
}

# Returns the arguments of the callback.
sub _handle_for ($fd, $flags, $path) {
    my $access = $flags & O_ACCMODE;
    my $mode =
          $access == O_RDONLY ? '<'
        : $flags & O_APPEND   ? ($access == O_WRONLY ? '>>' : '+>>')
        : $access == O_WRONLY ? '>'
        :                       '+<';
    local ($!, $^F) = (0, -1);    # or Perl would take close-on-exec off a low number
    my $is_open = CORE::open(my $handle, "$mode&=:raw", $fd);
    return (undef, $handle) if $is_open;
    my $error = Linux::Event::Error->new(
        type      => 'file',
        operation => 'open',
        path      => "$path",
        errno     => $!,
        message   => "$!"
    );
    POSIX::close($fd);
    return $error;
}

1;

package Linux::Event::File;

use v5.36;

use parent 'Linux::Event::_Core::Resource';

use Fcntl        qw(O_ACCMODE O_APPEND O_CREAT O_RDONLY O_RDWR O_TRUNC O_WRONLY);
use IO::Handle   ();
use POSIX        ();
use Scalar::Util qw(tainted);

use Linux::Event::_Core::Native    qw(call callbacks create forward hide_imports set_callbacks);
use Linux::Event::_Core::Operation qw(operation);
use Linux::Event::_Core::Options   qw(check_class_method is_digits pairs);
use Linux::Event::_Core::Refusal   qw(refuse);

our $VERSION = '0.200';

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
    return Linux::Event::_Core::Resource::_start(create($class, hash => 'file.new', $options), $options);
}

sub stat  ($self, $path = undef, @tail) { _start($self, \@tail, stat  => $path) }
sub lstat ($self, $path = undef, @tail) { _start($self, \@tail, lstat => $path) }
sub list  ($self, $path = undef, @tail) { _start($self, \@tail, list  => $path) }

sub read_file ($self, $path = undef, @tail) { _start($self, \@tail, read_file => $path) }

sub write_file ($self, $path = undef, $bytes = undef, @tail) {
    return _start($self, \@tail, write_file => _untainted($path), $bytes);
}

sub unlink ($self, $path = undef, @tail) { _start($self, \@tail, unlink => _untainted($path)) }
sub mkdir  ($self, $path = undef, @tail) { _start($self, \@tail, mkdir  => _untainted($path)) }
sub rmdir  ($self, $path = undef, @tail) { _start($self, \@tail, rmdir  => _untainted($path)) }

sub rename ($self, $path = undef, $new_path = undef, @tail) {
    return _start($self, \@tail, rename => _untainted($path), _untainted($new_path));
}

sub read_at ($self, $handle = undef, $offset = undef, $length = undef, @tail) {
    return _start($self, \@tail, read_at => _flushed($handle), $offset, $length);
}

sub write_at ($self, $handle = undef, $offset = undef, $bytes = undef, @tail) {
    return _start($self, \@tail, write_at => _flushed($handle), $offset, $bytes);
}

sub append ($self, $handle = undef, $bytes = undef, @tail) {
    return _start($self, \@tail, append => _flushed($handle), $bytes);
}

sub sync ($self, $handle = undef, @tail) { _start($self, \@tail, sync => _flushed($handle)) }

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

sub _start ($self, $tail, $name, @arguments) {

    # The usual call, a callback and no option, takes one call of the core.
    if (@$tail == 1 && ref(my $callback = $tail->[0]) eq 'CODE') {
        my $operation =
            create('Linux::Event::_Operation::Handle', scalar => 'file.operation', $self, $name, @arguments);
        set_callbacks($operation, sub { shift; &$callback });    ## no critic (RequireArgUnpacking)
        return $operation;
    }
    return _operation($self, $name, $tail,
        sub ($operation, $options) { call($self, 'file.start', $operation, $options, $name, @arguments) });
}

sub _operation ($self, $name, $tail, $start) {
    call($self, 'file.check_active');
    return operation(call($self, 'resource.loop'), $name, $tail, $start, 1);
}

# What the program has printed comes before the operation.
sub _flushed ($handle) {
    return $handle if Linux::Event::_Core::Native::flush_output($handle);
    refuse("cannot flush the handle: $!");
}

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

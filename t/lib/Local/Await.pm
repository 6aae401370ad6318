package Local::Await;

# Shorthands for the tests of one-shot operations.

use v5.36;

use Exporter qw(import);
use Linux::Event::IO::Pipe;
use Linux::Event::IO::Sock::Stream;
use Linux::Event::Loop;
use Local::Test qw(tcp_pair unix_pair wait_for);
use Test::More;

our @EXPORT_OK = qw(kind_of outcome pull_pipe pull_stream pull_tcp require_async);

# For a BEGIN block.
sub require_async () {
    plan skip_all => 'needs Future::AsyncAwait'
        if !eval { require Future::AsyncAwait; Future->VERSION(0.49); 1 };
    return;
}

# Each returns a pull object, and the handle of its far end.
sub pull_stream ($loop, @options) { _on_socket($loop, unix_pair(), @options) }
sub pull_tcp    ($loop, @options) { _on_socket($loop, tcp_pair(),  @options) }

sub pull_pipe ($loop, @options) {
    pipe my $reader, my $writer or die "pipe: $!";
    return (Linux::Event::IO::Pipe->new(loop => $loop, read_fh => $reader, pull => 1, @options), $writer);
}

sub _on_socket ($loop, $near, $far, @options) {
    return (Linux::Event::IO::Sock::Stream->new(loop => $loop, fh => $near, pull => 1, @options), $far);
}

sub kind_of ($error) { $error isa Linux::Event::Error ? $error->type . '/' . $error->operation : $error }

# Runs an operation in its callback form. Returns its result, or "failed: TYPE/OPERATION".
sub outcome ($loop, $object, $method, @arguments) {
    my $passed;
    $object->$method(@arguments, sub (@all) { $passed = \@all });
    die "$method called back inside the call\n" if $passed;
    wait_for($loop, sub { $passed });
    my ($error, @result) = @$passed;
    return defined $error ? 'failed: ' . kind_of($error) : @result > 1 ? @result : $result[0];
}

1;

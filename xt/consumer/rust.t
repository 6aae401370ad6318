use v5.36;
use lib 'bench/lib', 't/lib';

use Bench::RustExample qw(build_example);
use DynaLoader         ();
use Linux::Event::IO::Sock::Stream;
use Local::Program;
use Local::Recorder;
use Local::Sockets qw(dial read_to_eof settle);
use Local::Test    qw(exception refused unix_pair);
use Test::More;

my $library = DynaLoader::dl_load_file(build_example('probe')) // die DynaLoader::dl_error();
my $loop    = Linux::Event::Loop->new;

# Rust's own report of each panic is expected here.
open STDERR, '>', '/dev/null' or die "/dev/null: $!";

sub class_for ($symbol, @framer) {
    my %methods = (
        got     => sub ($self, @values) { push $self->{got}->@*, @values },
        flushed => sub ($self, $count) { $self->note(flushed => $count) },
        paused  => sub ($self, $resume) { $self->{resume} = $resume },
        explode => sub ($self) { die "from Perl\n" },
        map { $_ => undef } qw(on_data on_message on_messages),
    );
    my $class   = Local::Recorder::subclass('Linux::Event::IO::Sock::Stream', @framer, methods => \%methods);
    my $address = DynaLoader::dl_find_symbol($library, $symbol);
    Linux::Event::Framer->declare_native_consumer($class,
        { provider => $library, abi_version => 1, operations_address => $address });
    return $class;
}

my $PROBE = class_for(PROBE => framer => ['Line']);

# Returns a Stream that has been sent the commands, and the exception that they led to.
sub told (@commands) {
    my ($near, $far) = unix_pair();
    my $stream = $PROBE->new(loop => $loop, fh => $near, data => $far);
    syswrite $far, join '', map { "$_\n" } @commands;
    return ($stream, exception(sub { settle $loop }));
}

subtest 'values reach Perl' => sub {
    my ($stream) = told('values', 'close');
    is_deeply $stream->{got},
        [[undef, '-9223372036854775808', 0.5, ''], { text => "\x{263a}" }, "\xff\0", 'Closed'],
        'as they were made';
    is $stream->events, 'flushed(2) close', 'flush, and the close';
};

subtest 'a pause is lifted from Perl' => sub {
    my ($stream) = told('pause', 'close');
    ok !$stream->is_closed, 'input waits';
    $stream->{resume}->();
    settle $loop;
    is_deeply [$stream->is_closed, 0 + $stream->{resume}->()], [1, 0], 'and a resumer outlives its consumer';
};

subtest 'an error, a die and a panic each become an exception' => sub {
    my ($stream, $error) = told('error');
    like $error, qr/\Aprobe: as asked/, 'an error';
    is_deeply [$stream->state, $stream->{got}->@*], ['active', 'before the error'],
        'follows the queued calls';
    $stream->close;

    ($stream, $error) = told('explode');
    is_deeply [$error, $stream->{got}], ["from Perl\n", undef], 'a die cancels the later calls';
    $stream->close;

    ($stream, $error) = told('panic');
    like $error, qr/\Aprobe panicked: at 2/, 'a panic';
    is_deeply [$stream->state, $stream->{got}], ['closed', undef],
        'closes the object, with none of the calls';
    is + (told('panic later', 'close'))[1], undef, 'a panic in a destructor is contained';
    refused sub { class_for('STILLBORN')->new(fh => (unix_pair())[0]) }, 'failed to create context';

    is + (told('live', 'close'))[0]{got}[0], 2, 'and none of them skipped a destructor';
};

subtest 'the metrics example' => sub {
    my $server = Local::Program->perl('crates/perl-xs/examples/metrics/server.pl', build_example('metrics'));
    my $socket = dial('127.0.0.1', $server->port);
    syswrite $socket,
        "hits:1|c\nload:0.5|g\nhits:2|c\r\nload:0.25|g\nhits:x|c\n" . 'x' x 100_000 . "\nhits:4|c\n";
    shutdown $socket, 1;
    is read_to_eof($loop, $socket),
        "skipped a line: its value is not a number\nskipped a line: it is too long\nhits 7\nload 0.25\n",
        'adds up the good lines';
    is + ($server->stop)[1], '', 'and it complained of nothing';
};

done_testing;

use v5.36;
use lib 't/lib';

use Local::Processes qw(await);
use Local::Test      qw(exception loop_sleeps refused wait_for);
use Test::More;

my $loop = Linux::Event::Loop->new;

package Lines {
    use parent -norequire, 'Linux::Event::Kernel::Process';

    sub on_stdout_line ($self, $line) { push $self->{log}->@*, $line; ($self->data // return)->($self) }
    sub on_stdout_eof  ($self)        { push $self->{log}->@*, '(eof)' }
    sub on_exit        ($self)        { }
}

sub child ($source, %options) {
    my @command = ($^X, '-e', "alarm 120; \$| = 1; $source");
    return Lines->spawn(loop => $loop, command => \@command, stdin => 'pipe', stdout => 'pipe', %options);
}

sub lines_of (@arguments) { await($loop, child(@arguments))->{log} }

subtest 'lines are the same however the reads are cut' => sub {
    for my $size (1, 2, 3, 65536) {
        is_deeply lines_of('print "one\ntwo\r\n\nla\rst"', read_size => $size),
            ['one', 'two', '', "la\rst", '(eof)'], "read_size $size";
        is_deeply lines_of('print "abcd\r\nabcde\nabcdefgh\nabcdefghi"', read_size => $size, max_line => 4),
            [qw(abcd abcd e abcd efgh abcd efgh i), '(eof)'], 'and a long one comes in pieces';
    }
    is_deeply [map { length } lines_of('print "x" x (2**20 + 1), "\n"')->@[0, 1]], [1 << 20, 1], 'of 1 MiB';
};

subtest 'stdout and stderr each keep their own unfinished line' => sub {
    my @errors;
    my $log = lines_of(
        'for (1 .. 3000) { print "o$_"; print STDERR "e$_"; print "\n"; print STDERR "\n" }',
        stderr         => 'pipe',
        on_stderr_line => sub ($, $line) { push @errors, $line }
    );
    is_deeply [$log, \@errors], [[(map { "o$_" } 1 .. 3000), '(eof)'], [map { "e$_" } 1 .. 3000]],
        'all arrive';
};

subtest 'a pause takes effect at the next line' => sub {
    my $process = child('print "a\nb\nc\n"; <STDIN>', data => sub ($self) { $self->pause_output });
    wait_for $loop, sub { $process->{log} };
    loop_sleeps $loop;
    is_deeply $process->{log}, ['a'], 'the rest waits';
    $process->resume_output;
    wait_for $loop, sub { $process->{log}->@* == 2 };
    is_deeply await($loop, $process->close_stdin)->{log}, [qw(a b c), '(eof)'], 'until a resume, or the exit';
};

subtest 'an exception costs no other line' => sub {
    my $process =
        child('print "a\nb\n"; <STDIN>', data => sub ($self) { $self->data(undef); die "broken\n" });
    is exception(sub { await $loop, $process }), "broken\n", 'it leaves the driver';
    wait_for $loop, sub { $process->{log}->@* == 2 };
    is_deeply await($loop, $process->close_stdin)->{log}, [qw(a b), '(eof)'], 'the next needs no new output';
};

subtest 'a nested turn that reads another child leaves the lines intact' => sub {
    my $inner;
    my $outer = lines_of('print "a\nb\nc"', data => sub ($) { nested(\$inner) });
    is_deeply [$outer, $inner], [[qw(a b c), '(eof)'], [qw(x y), '(eof)']], 'both';
};

sub nested ($log) {
    my $process = child('print "x\ny"');
    $loop->turn(1) until $process->is_terminal;
    return $$log = $process->{log};
}

subtest 'one callback takes the output' => sub {
    my $bytes = '';
    is_deeply [lines_of('print "a\n"', on_stdout => sub ($, $more) { $bytes .= $more }), $bytes],
        [['(eof)'], "a\n"], 'an option wins over the method';
    refused sub {
        child('1', map { $_ => \&pass } qw(on_stdout on_stdout_line));
    }, 'on_stdout cannot be combined with on_stdout_line';
    refused sub { child('1', on_stderr_line => \&pass) }, 'on_stderr_line requires stderr => pipe';
    refused sub { child('1', max_line       => 0) },      'max_line must be at least 1';
};

done_testing;

#!/usr/bin/env perl
use v5.36;
use lib 't/lib';

use Local::Test qw(in_child);
use Test::More;

# The replies to `a` and `b` are held, because `c` came in the same read. The program then leaves, or starts
# a child that writes to the same pipe.
my $PROGRAM = <<~'PERL';
    use POSIX qw(_exit);
    use Linux::Event::IO::Pipe;
    use Linux::Event::Loop;
    package Lines {
        use parent 'Linux::Event::IO::Pipe';
        use Linux::Event::Framer Delimiter => ';';
    }
    pipe my $reader, my $writer or die "pipe: $!";
    open my $output, '>&', \*STDOUT or die "dup: $!";
    syswrite $writer, 'a;b;c;';
    my $loop = Linux::Event::Loop->new;
    Lines->new(loop => $loop, read_fh => $reader, write_fh => $output, on_message => sub ($self, $line) {
        $self->send($line);
        if ($line eq 'b') { DEPART }
        $loop->stop if $line eq 'c';
    });
    $loop->run;
    PERL

my @DEPARTURES = (
    ['exec qw(printf child)'                                          => 'a;b;child'],
    ['system qw(printf child)'                                        => 'a;b;childc;'],
    ['`printf child >&2`'                                             => 'a;b;childc;'],
    ['open my $command, "|-", qw(printf child); close $command'       => 'a;b;childc;'],
    ['if (my $pid = fork) { waitpid $pid, 0 } else { print 1; exit }' => 'a;b;1c;'],
    ['exit'                                                           => 'a;b;'],
    ['POSIX::_exit(0)'                                                => 'a;b;'],
    ['_exit 0'                                                        => 'a;b;'],
);

for my $case (@DEPARTURES) {
    my ($code, $expected) = @$case;
    is_deeply [in_child($PROGRAM =~ s/DEPART/$code/r)], [0, $expected],
        "held output leaves once, before: $code";
}

done_testing;

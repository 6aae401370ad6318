use v5.36;
use lib 't/lib';

use File::Temp       qw(tempdir);
use Local::Processes qw(await perl_child);
use Local::Test      qw(in_child run_perl);
use Test::More;

my $loop = Linux::Event::Loop->new;

sub output_of (@child) { await($loop, perl_child($loop, @child))->{out} }

subtest 'a string means what it means to system and mkdir' => sub {
    utf8::upgrade(my $upgraded = "caf\xe9");
    for my $case (["caf\xe9", "caf\xe9"], [$upgraded, "caf\xc3\xa9"], ["\x{263a}", "\xe2\x98\xba"]) {
        my ($word, $bytes) = @$case;
        mkdir my $directory = tempdir(CLEANUP => 1) . "/$word" or die "mkdir: $!";
        my $report =
            'print join "|", @ARGV, (grep { /[^ -~]/ } %ENV), readlink("/proc/self/cwd") =~ m{([^/]*)\z}';
        is output_of($report, arguments => [$word], cwd => $directory, env => { $word => $word }),
            join('|', ($bytes) x 4), 'as an argument, in the environment and as cwd';
    }
};

subtest "objects that stringify, and Perl's own false" => sub {
    my $directory = File::Temp->newdir;
    my @options   = (arguments => [$directory], cwd => $directory, env => { D => $directory });
    is output_of('print "@ARGV $ENV{D}"', @options, process_group => 1 == 0), "$directory $directory",
        'are taken';
};

subtest 'the standard handles are blocking' => sub {
    my $report =
        'use Fcntl; print map { fcntl($_, F_GETFL, 0) & O_NONBLOCK ? "n" : "b" } *STDIN, *STDOUT, *STDERR';
    pipe my $reader, my $writer or die "pipe: $!";
    $_->blocking(0) for $reader, $writer;
    is output_of($report, stdin => $reader, stderr => $writer), 'bbb', 'when they are given';
    ok !$reader->blocking && !$writer->blocking, 'while ours stay as they were';
    is_deeply [in_child(<<~'PERL', $report)], [0, 'bbb'], 'and when they are inherited';
        use Local::Processes qw(await perl_child);
        STDOUT->blocking(0);
        my $loop = Linux::Event::Loop->new;
        await $loop, perl_child($loop, shift, stdin => 'null', stdout => 'inherit');
        PERL
};

subtest 'SIGPIPE has its default action' => sub {
    local $SIG{PIPE} = local $SIG{HUP} = 'IGNORE';
    is output_of('print join " ", map { $_ // "DEFAULT" } @SIG{qw(PIPE HUP)}'), 'DEFAULT IGNORE',
        'and what nohup would ignore stays ignored';
};

subtest 'under -T' => sub {
    my @result = run_perl('-T', '-e', <<~'PERL', 'outside');
        use v5.36;
        use Linux::Event::Kernel::Process;
        my ($loop, $tainted, $path) = (Linux::Event::Loop->new, $ARGV[0], $ENV{PATH});
        sub attempt (@options) {
            my @valid = (loop => $loop, command => ['true'], on_exit => sub ($) { });
            print eval { Linux::Event::Kernel::Process->spawn(@valid, @options); 'ok' } // $@ =~ s/ while.*//sr, ';';
        }
        local %ENV = (PATH => '/usr/bin:/bin');
        attempt(@$_) for [], [command => ['true', $tainted]], [cwd => $tainted], [env => { A => $tainted }];
        $ENV{PATH} = $path;
        attempt();
        $loop->run_until_idle;
        PERL
    is_deeply \@result, [0, 'ok;' . 'Insecure dependency in spawn;' x 3 . 'Insecure $ENV{PATH};'],
        'what system would refuse is refused';
};

done_testing;

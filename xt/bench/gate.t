use v5.36;

use File::Temp ();
use JSON::PP   qw(decode_json encode_json);
use Test::More;

use lib 't/lib';
use Local::Test qw(patience run_perl);

# The limits here are absurd in one direction or the other, so that no verdict depends on a timing.

my $directory = File::Temp->newdir;

# A check of budgets starts valgrind twice for each workload.
local $ENV{LINUX_EVENT_TEST_PATIENCE} = 5 * patience();

sub gate (@arguments) {
    my ($status, $output) = run_perl('bench/run-performance-regression.pl',
        qw(--workloads timer-churn --runs 1 --scale 0.01), @arguments);
    my $signal = $status & 127;
    return ($signal ? "signal $signal" : 'exit ' . ($status >> 8)) . ": $output";
}

sub stored ($text) {
    state $count = 0;
    my $path = "$directory/" . ++$count;
    open my $file, '>', $path or die "$path: $!";
    print {$file} $text;
    close $file or die "$path: $!";
    return $path;
}

sub version_1 (%figures) {
    stored(encode_json({ version => 1, workloads => { 'timer-churn' => \%figures } }));
}

like gate('--record', "$directory/new"), qr/\Aexit 0/, 'it records a baseline';
is decode_json(do { local (@ARGV, $/) = "$directory/new"; <<>> })->{version}, 1, 'with a version';
like gate('--baseline', "$directory/new", qw(--threshold 1000)), qr/\Aexit 0.* ok$/s, 'and reads it';

like gate('--baseline', version_1(ns => 1e9,  relative => 1e9)), qr/\Aexit 0.* ok$/s, 'a faster build passes';
like gate('--baseline', version_1(ns => 1e-9, relative => 1e-9)), qr/\Aexit 1.* OVER$/s, 'a slower one fails';
like gate('--budgets',  version_1(allocations => 0.5, system_calls => 1)),
    qr/\Aexit 1.*allocations[^\n]*OVER\n.*system_calls.* ok$/s,
    'so does one allocation too many';

my @BOTH = ('--workloads', 'await-lines,timer-churn');
like gate(@BOTH, '--baseline', version_1(ns => 1e9, relative => 1e9)),
    qr/\Aexit 0.*await-lines[^\n]* new\n.* ok$/s,
    'a baseline that is older than a workload still opens';
like gate(@BOTH, '--budgets', version_1(allocations => 100, system_calls => 100)),
    qr/\Aexit 0.*await-lines[^\n]* new\n.* ok$/s, 'and so do budgets';
like gate(qw(--workloads await-lines --baseline), version_1(ns => 1, relative => 1)),
    qr/\Aexit 2: .*no relative for await-lines/s, 'unless nothing would be compared';

like gate('--baseline', stored('{"version": 2, "workloads": {}}')), qr/\Aexit 2: .*format version 2/,
    'a later format is refused';
like gate('--baseline', stored('ns,1')), qr/\Aexit 2: .*not a file of the regression gate/,
    'as is another kind of file';
like gate('--baseline', version_1(allocations => 1)), qr/\Aexit 2: .*no relative for timer-churn/s,
    'and a file of budgets';

like gate('--baseline', stored(qq({\r\n  "version": 1,\r\n  oops\r\n}))),
    qr/\Aexit 2: .*bad JSON at line 3, column \d+: \S/, 'bad JSON is placed';
like gate('--baseline', stored('{"version": 1}')), qr/\Aexit 2: .*no "workloads"/, 'a missing key is named';
like gate(
    '--baseline',
    stored(qq(\xEF\xBB\xBF{"version": 1,\r\n"workloads": {"timer-churn": {"ns": 1e9, "relative": 1e9}}}\r\n))
    ),
    qr/\Aexit 0/, 'a byte-order mark and CRLF are accepted';

done_testing;

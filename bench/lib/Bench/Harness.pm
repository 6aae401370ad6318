package Bench::Harness;

use v5.36;

use Bench::Server;
use Config       qw(%Config);
use Exporter     qw(import);
use Getopt::Long ();
use JSON::PP     ();
use List::Util   qw(max pairkeys);
use POSIX        ();
use Scalar::Util qw(looks_like_number);
use Time::HiRes  qw(clock_gettime CLOCK_MONOTONIC CLOCK_PROCESS_CPUTIME_ID);

# Loading it takes seconds under valgrind.
use autouse 'Pod::Usage' => qw(pod2usage);

our @EXPORT_OK = qw(
    alternate cpu_seconds isolated median options ratio report resident_bytes start_server wall_seconds
);

my $JSON = JSON::PP->new->canonical;

sub options (%default) {
    my %value = (runs => 5, %default);
    my %given;
    my $parser = Getopt::Long::Parser->new(config => ['no_auto_abbrev']);
    $parser->getoptions(\%given, 'help', 'json', map { tr/_/-/r . '=s' } keys %value) or _misuse();
    pod2usage(-exitval => 0, -verbose => 2, -noperldoc => 1) if $given{help};
    _misuse("unexpected argument '$ARGV[0]'")                if @ARGV;

    for my $name (sort keys %value) {
        my $flag = $name =~ tr/_/-/r;
        $value{$name} = _option_value("--$flag", $given{$flag}, $value{$name}) if defined $given{$flag};
    }
    _misuse('--runs must be a whole number') if $value{runs} != int $value{runs};
    return { %value, json => $given{json} // 0 };
}

sub _option_value ($flag, $text, $default) {
    if (ref $default) {
        my @items = split /,/, $text or _misuse("$flag needs at least one value");
        return [map { _option_value($flag, $_, $default->[0]) } @items];
    }
    return $text if !looks_like_number($default);
    _misuse("$flag must be a positive number, not '$text'")
        if $text !~ /\A\d*\.?\d+(?:e\d+)?\z/a || $text == 0;
    return 0 + $text;
}

sub _misuse (@message) {
    pod2usage(-exitval => 2, -verbose => 0, map { (-message => $_) } @message);
}

sub cpu_seconds  ($code) { _elapsed(CLOCK_PROCESS_CPUTIME_ID, $code) }
sub wall_seconds ($code) { _elapsed(CLOCK_MONOTONIC,          $code) }

sub _elapsed ($clock, $code) {
    my $start = clock_gettime($clock);
    $code->();
    return clock_gettime($clock) - $start;
}

sub resident_bytes () { Bench::Server::resident_bytes_of($$) }

sub start_server ($program) { Bench::Server->start($program) }

sub isolated ($code) {
    pipe my $from_child, my $to_parent or die "pipe: $!\n";
    my $pid = fork // die "fork: $!\n";
    if (!$pid) {
        my $outcome = eval { $JSON->encode({ result => scalar $code->() }) };
        print {$to_parent} $outcome // $JSON->encode({ error => "$@" });
        POSIX::_exit(close($to_parent) ? 0 : 1);
    }
    close $to_parent;
    my $text = do { local $/ = undef; readline $from_child };
    waitpid $pid, 0;
    die "the measuring child ended with wait status $?\n" if $?;
    my $outcome = $JSON->decode($text);
    die $outcome->{error} if exists $outcome->{error};
    return $outcome->{result};
}

sub median (@numbers) {
    my @sorted = sort { $a <=> $b } @numbers or die "median of nothing\n";
    return ($sorted[$#sorted / 2] + $sorted[@sorted / 2]) / 2;
}

sub ratio ($value, $baseline) { defined $value && $baseline ? $value / $baseline : undef }

sub alternate ($runs, @subjects) {
    my %code  = @subjects;
    my @names = pairkeys @subjects;
    my %samples;
    for (1 .. $runs) {
        push $samples{$_}->@*, scalar $code{$_}->() for @names;
        @names = reverse @names;    # so that a drifting host favours no subject
    }
    return { map { $_ => _median_sample($samples{$_}->@*) } @names };
}

sub _median_sample (@samples) {
    return median(@samples) if !ref $samples[0];
    my %median;
    for my $metric (keys $samples[0]->%*) {
        $median{$metric} = median(map { $_->{$metric} } @samples);
    }
    return \%median;
}

sub report ($options, @tables) {
    my $host = _host();
    if ($options->{json}) {
        my %settings = %$options;
        delete $settings{json};
        my @results = map { +{ title => $_->{title}, rows => $_->{rows} } } @tables;
        print JSON::PP->new->canonical->pretty->encode(
            { host => $host, options => \%settings, tables => \@results });
        return;
    }
    say "$host->{cpu}; Linux $host->{kernel}; Perl $host->{perl}; median of $options->{runs}";
    print "\n", _table_text($_) for @tables;
}

sub _table_text ($table) {
    my @columns = $table->{columns}->@*;
    my @lines   = [map { $_->[1] } @columns];
    for my $row ($table->{rows}->@*) {
        push @lines,
            [map { defined $row->{ $_->[0] } ? sprintf($_->[2] // '%s', $row->{ $_->[0] }) : '-' } @columns];
    }
    my @formats;
    for my $index (keys @columns) {
        my $width = max map { length $_->[$index] } @lines;
        push @formats, $columns[$index][2] ? "%${width}s" : "%-${width}s";
    }
    return "$table->{title}\n", map { sprintf(join('  ', @formats), @$_) =~ s/ *\z/\n/r } @lines;
}

sub _host () {
    open my $cpuinfo, '<', '/proc/cpuinfo' or die "/proc/cpuinfo: $!\n";
    my ($cpu) = map { /\Amodel name\s*:\s*(.+)/ } readline $cpuinfo;
    my (undef, undef, $kernel, undef, $machine) = POSIX::uname();
    return {
        cpu    => $cpu // $machine,
        kernel => $kernel,
        perl   => $Config{version} . ($Config{useithreads} ? ' (threads)' : ''),
    };
}

1;

__END__

=head1 NAME

Bench::Harness - options, measurement and reports for the programs in bench/

=head1 SYNOPSIS

    use v5.36;
    use FindBin;
    use lib "$FindBin::Bin/lib";
    use Bench::Harness qw(alternate cpu_seconds options ratio report);

    my $options = options(count => 100_000);
    my @numbers = map { rand } 1 .. $options->{count};
    my $median  = alternate(
        $options->{runs},
        numeric => sub { cpu_seconds(sub { my @sorted = sort { $a <=> $b } @numbers }) },
        textual => sub { cpu_seconds(sub { my @sorted = sort @numbers }) },
    );
    report($options, {
        title   => 'Sorting',
        columns => [[name => 'order'], [ratio => 'CPU ratio', '%.2f']],
        rows    => [map { +{ name => $_, ratio => ratio($median->{$_}, $median->{numeric}) } } qw(numeric textual)],
    });

=head1 DESCRIPTION

A shared host changes speed from minute to minute. So benchmarks measure CPU
time, run their subjects in alternation, take medians and compare figures
from one run only. Every function is exported on request.

=head1 FUNCTIONS

=head2 options

    my $options = options(sizes => [1_000, 10_000], line_bytes => 64);

Parses C<@ARGV> and returns a hash reference. Each pair is an option and its
default; C<line_bytes> is written C<--line-bytes>. A numeric default asks for a
positive number, and an array for a comma-separated list. Every program also
gets C<--runs> (default 5), C<--json>, and C<--help>, which prints its POD. Bad
usage prints the cause and the SYNOPSIS, and exits with status 2.

=head2 cpu_seconds, wall_seconds

    my $seconds = cpu_seconds($code);

The CPU time (user and system) or the real time that this process spent in
C<$code>.

=head2 resident_bytes

The resident memory of this process.

=head2 isolated

    my $result = isolated($code);

Runs C<$code> in a forked child, so that one measurement's heap cannot affect
the next, and returns its result: one value that JSON can carry. An exception
is thrown again in the parent. The child runs no C<END> block.

=head2 alternate

    my $median = alternate($runs, first => $code, second => $code);

Calls each subject C<$runs> times, in turns, reversing the order after each
round. A subject returns a number or a hash of numbers. The result maps each
name to the median, or to a hash of medians.

=head2 median

The median of a non-empty list.

=head2 ratio

    my $ratio = ratio($value, $baseline);

Their quotient, or undef if either is missing or the baseline is zero.

=head2 start_server

    my $server = start_server(sub ($ready) { ...; $ready->($port); $loop->run });
    my $server = start_server([$^X, 'server.pl', @arguments]);

Starts a server child and returns a L<Bench::Server> once it listens.

=head2 report

    report($options, { title => $title, columns => \@columns, rows => \@rows }, ...);

Prints the host and the tables, or with C<--json> one document with C<host>,
C<options> and C<tables>. A row is a hash. A column is
C<[$key, $heading, $format]>; one with a C<sprintf> format is aligned right. A
missing value prints as C<->. Call it once, with every table.

=cut

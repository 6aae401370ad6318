#!/usr/bin/env perl
use v5.36;
use lib 'bench/lib', 't/lib';

use Bench::Harness qw(alternate cpu_seconds isolated median ratio resident_bytes start_server);
use IO::Socket::INET;
use JSON::PP    qw(decode_json);
use Local::Test qw(in_child refused);
use Test::More;

subtest 'medians and ratios' => sub {
    is median(9, 1, 5),     5,     'odd count';
    is median(10, 1, 2, 4), 3,     'even count';
    is ratio(3, 2),         1.5,   'ratio';
    is ratio(3, 0),         undef, 'no baseline';
};

subtest 'subjects alternate' => sub {
    my $order = '';
    my $median =
        alternate(3, a => sub { length($order .= 'a') }, b => sub { +{ at => length($order .= 'b') } });
    is $order, 'abbaab', 'the order reverses each round';
    is_deeply $median, { a => 4, b => { at => 3 } }, 'numbers and hashes get medians';
};

subtest 'isolated code runs in a child' => sub {
    isnt isolated(sub { $$ }), $$, 'another process';
    refused sub {
        isolated(sub { die "broken\n" });
    }, 'broken';
    cmp_ok isolated(sub {
        my $before = resident_bytes();
        my $size   = 2e7;
        my $text   = 'x' x $size;
        resident_bytes() - $before;
        }),
        '>', 1e7, 'whose memory can be read';
};

subtest 'a server child is measured and stopped' => sub {
    my $server = start_server(sub ($ready) {
        my $listener = IO::Socket::INET->new(LocalAddr => '127.0.0.1', Listen => 1) or die $@;
        $ready->($listener->sockport);
        while (my $client = $listener->accept) {
            my $spent = 0;
            $spent += cpu_seconds(sub { my $sum = 0; $sum += $_ for 1 .. 10_000 }) while $spent < 0.1;
            print {$client} "done\n";
        }
    });
    cmp_ok $server->cpu_seconds_during(sub { readline $server->connect }), '>', 0.08, 'CPU time';
    cmp_ok $server->resident_bytes,                                        '>', 1e6,  'resident memory';
    my $pid = $server->pid;
    undef $server;
    ok !-e "/proc/$pid", 'it goes with its object';
    is start_server([$^X, '-E', 'say "port 4321"'])->port, 4321, 'a program announces its port';
    refused sub { start_server([$^X, '-e', '1']) }, 'did not announce its port';
};

subtest 'options and reports' => sub {
    my $program = <<~'PERL';
        use Bench::Harness qw(options report);
        my $options = options(line_bytes => [1]);
        my @rows    = map { +{ size => $_ } } $options->{line_bytes}->@*;
        report($options, { title => 'Sizes', columns => [[size => 'size', '%d'], [none => 'x']], rows => \@rows });
        PERL
    my ($status, $output) = in_child($program, '--line-bytes', '5,70');
    like $output, qr/^Sizes\nsize  x\n   5  -\n  70  -\n\z/m, 'a table';
    ($status, $output) = in_child($program, '--json');
    is_deeply decode_json($output)->{tables}, [{ title => 'Sizes', rows => [{ size => 1 }] }], 'JSON';
    ($status, $output) = in_child($program, '--runs', '0');
    is $status >> 8, 2, 'bad usage fails';
    like $output, qr/--runs must be a positive number/, 'and says why';
};

done_testing;

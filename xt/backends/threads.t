use v5.36;
use lib 't/lib';

use Config;
use Local::Test qw(in_child);
use Test::More;

plan skip_all => 'this perl has no threads' if !$Config{useithreads};

# The order in which Perl calls each package's CLONE depends on the hash seed.
for my $seed (1 .. 4) {
    local $ENV{PERL_HASH_SEED} = $seed;
    my ($status, $output) = in_child(<<~'PERL');
        use threads;
        use Local::Backends qw(each_backend exiting_child);
        use Test::More;
        each_backend 'watchers outlast a thread' => sub ($backend) {
            pipe my $reader, my $writer or die "pipe: $!";
            my %argument = (timer => 0.01, reader => $reader, $backend->{child} ? (child => exiting_child(3)) : ());
            my %seen;
            syswrite $writer, 'x';
            $backend->{wait}->(sub ($done) {
                my @cancel = map {
                    my $kind = $_;
                    $backend->{$kind}->($argument{$kind}, sub (@) { $seen{$kind} = 1; $done->() if %seen == %argument });
                } keys %argument;
                is threads->create(sub { 7 })->join, 7, 'the thread ends';
                return $backend->{cancel} = \@cancel;
            });
            $_->() for $backend->{cancel}->@*;
        };
        done_testing;
        PERL
    is_deeply [$status, grep { !/\A\s*(?:ok |1\.\.|# Subtest)/ } split /\n/, $output], [0], "hash seed $seed";
}

done_testing;

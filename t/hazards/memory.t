#!/usr/bin/env perl
use v5.36;
use lib 't/lib';

use Local::Loop    qw(child_prints guard holding timer);
use Local::Sources qw(each_source stream);
use Local::Test    qw(exception fd_count read_available unix_pair wait_for);
use Scalar::Util   qw(weaken);
use Test::More;

my $ROUNDS = 20;

# How an object's life may go before it is ended.
my %LIFE = (
    'never called' => sub ($loop, $calls) { },
    'called'       => sub ($loop, $calls) {
        wait_for $loop, sub { $$calls }
    },
);

for my $life (sort keys %LIFE) {
    each_source "churn leaves nothing when $life" => sub ($source) {
        my $loop = Linux::Event::Loop->new;
        my ($freed, $descriptors, @objects) = (0);
        for (1 .. $ROUNDS) {
            my ($calls, $end) = (0, $source->{end});
            my $probe = $source->{start}->($loop, holding(\$freed, sub (@) { $calls++ }));
            $LIFE{$life}->($loop, \$calls);
            $probe->{object}->$end;
            $_->close for $loop->objects->@*;
            weaken($objects[@objects] = $probe->{object});
            undef $probe;
            $loop->poll;
            $descriptors //= fd_count();
        }
        is_deeply [$freed, scalar(grep { defined } @objects), fd_count(), $loop->alive],
            [$ROUNDS, 0, $descriptors, 0],
            "$source->{name}: no callback, object or descriptor";
    };

    each_source "the end of a Loop leaves nothing when $life" => sub ($source) {
        my ($freed, $descriptors, @values) = (0, fd_count());
        for (1 .. $ROUNDS) {
            my $loop  = Linux::Event::Loop->new;
            my $calls = 0;
            my $probe;

            # The callback refers to its object, as real ones do.
            $probe = $source->{start}->($loop, holding(\$freed, sub (@) { $calls++; $probe }));
            $LIFE{$life}->($loop, \$calls);
            weaken($values[@values] = $_) for $loop, $probe->{object};
        }
        is_deeply [$freed, scalar(grep { defined } @values), fd_count()], [$ROUNDS, 0, $descriptors],
            "$source->{name}: no callback, object, Loop or descriptor";
    };
}

each_source 'an exception leaks nothing' => sub ($source) {
    for my $handled (0, 1) {
        my ($freed, @values) = (0);
        {
            my $loop = Linux::Event::Loop->new;
            $loop->set_exception_handler(holding(\$freed, sub ($, $) { $values[0]->stop })) if $handled;
            $loop->set_stall_handler(1e-9, holding(\$freed))                                if $handled;
            my $probe = $source->{start}->(
                $loop,
                holding(
                    \$freed,
                    sub (@) {
                        die guard(sub { $freed++ });
                    }
                )
            );
            weaken($values[@values] = $_) for $loop, $probe->{object};
            exception(sub { $loop->run });
        }
        is_deeply [$freed, @values], [2 + 2 * $handled, undef, undef],
            $source->{name} . ($handled ? ', handled' : '');
    }
};

subtest 'a refusal keeps none of its arguments' => sub {
    my $loop = Linux::Event::Loop->new;
    open my $file, '<', __FILE__ or die "open: $!";
    my %refusal = (
        Timer  => sub ($code, $data) { timer($loop, $code, data => $data, after => 18446744073) },
        watch  => sub ($code, $data) { $loop->watch(fh => $file, read => $code, data => $data) },
        io     => sub ($code, $) { $loop->io(900, 'r', $code) },
        Stream => sub ($code, $data) { stream($loop, $file, on_data => $code, data => $data) },
    );
    for my $name (sort keys %refusal) {
        my $freed = 0;
        ok exception(sub {
            $refusal{$name}->(holding(\$freed), guard(sub { $freed++ }));
            }),
            "$name is refused";
        is $freed, 2, 'and they are freed';
    }
};

subtest 'a producer that heeds write and on_drain holds little' => sub {
    my $loop = Linux::Event::Loop->new;
    my ($near, $far) = unix_pair();
    my $chunk = 'x' x 65_536;
    my ($left, $peak, $received) = (200, 0, 0);
    my $produce = sub ($stream) {
        while ($left) {
            $left--;
            my $more = $stream->write($chunk);
            $peak = $stream->pending_bytes if $stream->pending_bytes > $peak;
            last if !$more;
        }
    };
    $produce->(stream($loop, $near, on_drain => $produce));
    is $loop->run_once(20), 0, 'the Loop sleeps while the reader does';
    wait_for $loop, sub { ($received += length read_available($far)) == 200 * length $chunk };
    cmp_ok $peak, '<=', 1_048_576 + length $chunk, 'within one write of the high watermark';
};

subtest 'a long chain of objects is freed without deep recursion' => sub {
    child_prints sub {
        my $chain = guard(sub { print 'freed' });
        $chain = timer(undef, \&exception, data => $chain) for 1 .. 100_000;
        undef $chain;
        print ' at once';
    }, 'freed at once', 'to its end';
};

done_testing;

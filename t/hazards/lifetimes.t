#!/usr/bin/env perl
use v5.36;
use lib 't/lib';

use Config         qw(%Config);
use Local::Loop    qw(child_prints guard timer);
use Local::Sources qw(each_source listener sources stream);
use Local::Test    qw(exception in_child unix_pair wait_for);
use Scalar::Util   qw(refaddr weaken);
use Storable       qw(dclone);
use Test::More;

each_source 'a callback drops the last reference to the Loop' => sub ($source) {
    child_prints sub {
        my $loop = Linux::Event::Loop->new;
        weaken(my $weak = $loop);
        timer($loop, sub { }, after => 3600, data => guard(sub { print 'teardown ' }));
        my $probe =
            $source->{start}->($loop, sub (@) { $loop->stop; undef $loop; print $weak->running, ' ' });
        $loop->run;
        print $weak ? 'leaked' : 'gone';
    }, '1 teardown gone', $source->{name};
};

each_source 'a callback ends and drops its own object' => sub ($source) {
    child_prints sub {
        my $loop = Linux::Event::Loop->new;
        my ($probe, $end) = (undef, $source->{end});
        my $witness = guard(sub { print 'freed' });
        $probe = $source->{start}->(
            $loop,
            do {
                my $captured = $witness;

                sub (@) {
                    delete($probe->{object})->$end;
                    timer($loop, sub { }, after => 60) for 1 .. 100;
                    print ref $captured ? 'intact ' : 'lost ';
                    $loop->stop;
                }
            }
        );
        undef $witness;
        $loop->run;
    }, 'intact freed', $source->{name};
};

each_source 'an object outlives its Loop' => sub ($source) {
    child_prints sub {
        my $loop   = Linux::Event::Loop->new;
        my $probe  = $source->{start}->($loop, sub (@) { print 'called ' });
        my $object = $probe->{object};
        undef $loop;
        my $next  = Linux::Event::Loop->new;
        my $calls = 0;
        my $heir  = $source->{start}->($next, sub (@) { $calls++ });
        $object->$_
            for grep { $object->can($_) } qw(enable_write disable_read fd pause pause_read), $source->{end};
        print 'has a Loop ' if $object->can('loop') && $object->loop;
        wait_for $next, sub { $calls };
        print 'inert';
    }, 'inert', $source->{name};
};

each_source 'a callback assigns to its arguments' => sub ($source) {
    return if !$source->{again} || $source->{bare};
    my $loop = Linux::Event::Loop->new;
    my @seen;
    my $vandal =
        sub { push @seen, refaddr $_[0]; $_ = 'overwritten' for @_ };    ## no critic (RequireArgUnpacking)
    my $probe = $source->{start}->($loop, $vandal);
    wait_for $loop, sub { @seen == 1 };
    $source->{again}->($probe);
    wait_for $loop, sub { @seen == 2 };
    is_deeply \@seen, [(refaddr $probe->{object}) x 2], $source->{name};
};

each_source 'a callback keeps references to its arguments' => sub ($source) {
    return if $source->{bare};
    my $loop = Linux::Event::Loop->new;
    my @kept;
    my @probes = map {
        $source->{start}->($loop, sub { push @kept, \$_[0] })
    } 1 .. 3;    ## no critic (RequireArgUnpacking)
    wait_for $loop, sub { @kept == 3 };
    is join(' ', sort map { refaddr($$_) // 'lost' } @kept),
        join(' ', sort map { refaddr $_->{object} } @probes), $source->{name};
};

subtest 'destructors run by the end of a Loop may use its other objects' => sub {
    child_prints sub {
        my $loop = Linux::Event::Loop->new;
        my (@probes, $destroyed);
        my $end_all = sub { $destroyed++; $_->[0]{object}->can($_->[1])->($_->[0]{object}) for @probes };
        for my $source (sources()) {
            my $guard = guard($end_all);
            push @probes, [$source->{start}->($loop, sub (@) { $guard }), $source->{end}];
        }
        undef $loop;
        print $destroyed;
    }, scalar sources(), 'each of them';
};

subtest 'global destruction, in any order' => sub {
    my $program = <<~'PERL';
        use Local::Sources qw(sources);
        use List::Util     qw(shuffle);

        package Owner {
            sub DESTROY ($self) {
                local ($@, $SIG{__WARN__}) = (undef, sub { });
                for my $object (map { $_->{object} } $self->{probes}->@*) {
                    eval { $object->$_ } for qw(state data loop fd enable_write);
                    eval { $object->reschedule(after => 1) };
                    eval { $object->write('last words') };
                    eval { $object->$_ } for qw(cancel close);
                }
                eval { $self->{loop}->defer(sub { }); $self->{loop}->poll; $self->{loop}->why_alive };
                eval { Local::Loop::timer(Linux::Event::Loop->new, sub { }) };
                syswrite STDOUT, '.';
            }
        }

        srand shift;
        my @loops = (Linux::Event::Loop->default, map { Linux::Event::Loop->new } 1 .. 4);
        for (1 .. 50) {
            my $owner = bless { loop => $loops[rand @loops] }, 'Owner';
            $owner->{self}   = $owner;
            $owner->{probes} = [map { $_->{start}->($owner->{loop}, sub (@) { $owner }) } (shuffle sources())[0 .. 3]];
        }
        $loops[1]->poll;
        exit 3;
        PERL
    for my $seed (1 .. 4) {
        local $ENV{PERL_DESTRUCT_LEVEL} = $seed % 2 ? 0 : 2;
        is_deeply [in_child($program, $seed)], [3 << 8, '.' x 50], "seed $seed";
    }
};

each_source 'a copy made by Storable is refused or inert' => sub ($source) {
    child_prints sub {
        my $loop  = Linux::Event::Loop->new;
        my $calls = 0;
        my $probe = $source->{start}->($loop, sub (@) { $calls++ });
        my $end   = $source->{end};
        exception(sub { dclone($probe->{object})->$end });
        print 'the copy works ' if !exception(sub { dclone($loop)->poll });
        wait_for $loop, sub { $calls };
        print 'the original works';
    }, 'the original works', $source->{name};
};

subtest 'methods refuse what is not their object' => sub {
    my $loop = Linux::Event::Loop->new;
    my ($near, $far) = unix_pair();
    my @genuine = (
        [$loop,                              'poll'],
        [timer($loop, sub { }, after => 60), 'cancel'],
        [$loop->watch(fh => $far),           'enable_read'],
        [$loop->io($far, '', sub { }),       'events'],
        [$loop->defer(sub { }),              'is_active'],
        [stream($loop, $near),               'pause_read'],
        [listener($loop),                    'pause'],
    );
    for my $case (@genuine) {
        my ($object, $method) = @$case;
        my $class     = ref $object;
        my @impostors = (
            undef, $class,
            bless(\(my $number = 1), $class),
            bless({},                $class),
            bless([],                $class),
            grep { $_ != $object } map { $_->[0] } @genuine
        );
        child_prints sub {
            print scalar grep {
                !exception(sub { $class->can($method)->($_) })
            } @impostors;
        }, '0', "$class->$method";
    }
};

subtest 'threads' => sub {
    plan skip_all => 'this perl has no threads' if !$Config{useithreads};
    is_deeply [
        in_child(
            <<~'PERL')], [0, "copies: 0\nown: 1 1\nown: 1 1\noriginals work\n"], 'copy nothing and disturb nothing';
        use threads;
        use Local::Sources qw(sources);
        use Local::Test    qw(exception wait_for);

        sub start_all ($loop, $called) {
            map { my $name = $_->{name}; $_->{start}->($loop, sub (@) { $called->{$name} = 1 }) } sources();
        }

        my $loop   = Linux::Event::Loop->default;
        my @probes = start_all($loop, \my %called);
        threads->create(
            sub {
                my @live = grep { !exception(sub { $_->can('cancel') ? $_->cancel : $_->close }) } map { $_->{object} } @probes;
                push @live, $loop if !exception(sub { $loop->poll });
                say 'copies: ', scalar @live;
            }
        )->join;
        my $own = sub {
            my $loop   = Linux::Event::Loop->default;
            my $empty  = !$loop->alive;
            my @probes = start_all($loop, \my %called);
            return "own: $empty " . wait_for($loop, sub { keys %called == @probes });
        };
        say $_->join for map { scalar threads->create($own) } 1 .. 2;
        wait_for $loop, sub { keys %called == @probes };
        say 'originals work';
        PERL

    is_deeply [in_child(<<~'PERL')], [0, 'running frozen'], 'have clocks of their own';
        use threads;
        use Linux::Event::Kernel::Timer;
        use Linux::Event::Test::Clock;
        use Time::HiRes ();

        sub clock_state () {
            my $start = Linux::Event::Kernel::Timer->now;
            Time::HiRes::sleep(0.001);
            return Linux::Event::Kernel::Timer->now == $start ? 'frozen' : 'running';
        }
        my $clock = Linux::Event::Test::Clock->new;
        print threads->create(\&clock_state)->join, ' ', clock_state();
        PERL
};

done_testing;

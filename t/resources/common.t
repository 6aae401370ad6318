use v5.36;
use lib 't/lib';

use Config qw(%Config);
use if $Config{useithreads}, 'threads';

use Local::Loop      qw(child_prints guard in_fork);
use Local::Resources qw(answers each_resource finish probe resources);
use Local::Test      qw(exception fd_count refused);
use Scalar::Util     qw(weaken);
use Storable         qw(dclone);
use Test::More;

each_resource 'it is attached once, by add or by the loop option' => sub ($row) {
    my $loop  = Linux::Event::Loop->new;
    my $probe = probe($row);
    is_deeply [$probe->{object}->state, $loop->add($probe->{object})->state], ['unattached', $row->{active}],
        $row->{type};
    is answers($loop, $probe), $row->{answer}, 'it works';
    refused sub { $_->add($probe->{object}) }, 'is not unattached' for $loop, Linux::Event::Loop->new;
    finish $loop, $probe;
    refused sub { $loop->add($probe->{object}) }, 'is not unattached';
    refused sub { probe($row, loop   => 'text') }, 'loop must be an object';
    refused sub { probe($row, colour => 1) },      'unknown options: colour';
};

each_resource 'the Loop knows it until its end' => sub ($row) {
    my $loop   = Linux::Event::Loop->new;
    my $probe  = probe($row, loop => $loop);
    my $object = $probe->{object};
    is_deeply [$loop->count, $loop->census->{ $row->{type} }, $loop->has($object), "@{ $loop->objects }"],
        [1, 1, 1, "$object"], $row->{type};
    is_deeply [$loop->inspect($object)->@{qw(type state registered)}], [$row->@{qw(type active)}, 1],
        'inspect';
    finish $loop, $probe;
    is_deeply [$loop->count, $loop->alive, $loop->why_alive], [0, 0, []], 'and no longer';
    weaken $object;
    undef $probe;
    is $object, undef, 'when it is freed with the last reference';
};

each_resource 'dropping the Loop ends it, with no callback and no descriptor left' => sub ($row) {
    my ($before, $loop) = (fd_count, Linux::Event::Loop->new);
    my $probe = probe($row, loop => $loop);
    undef $loop;
    is_deeply [$probe->{object}->is_terminal, $probe->{object}->loop, $probe->{calls}], [1, undef, []],
        $row->{type};
    waitpid $probe->{object}->pid, 0 if $row->{type} eq 'process';
    undef $probe;
    is fd_count, $before, 'descriptors';
};

each_resource 'nothing that a plainly forked child does reaches the parent' => sub ($row) {
    my $loop  = Linux::Event::Loop->new;
    my $probe = probe($row, loop => $loop);
    my ($method, @arguments) = $row->{end}->@*;
    for my $deed (
        sub { },
        sub { undef $loop },
        sub {
            exception(sub { $probe->{object}->$method(@arguments) });
        }
        )
    {
        child_prints $deed, '', $row->{type};
        is answers($loop, $probe), $row->{answer}, 'it still works';
    }
    finish $loop, $probe;
};

each_resource 'a copy is inert, and the original works' => sub ($row) {
    my $loop  = Linux::Event::Loop->new;
    my $probe = probe($row, loop => $loop);
    refused sub { dclone($probe->{object})->state }, 'is a copy', $row->{type};
    weaken(my $weak = $probe->{object});
    if ($Config{useithreads}) {
        my $in_thread = sub {
            my $own = Linux::Event::Loop->new;
            $own->defer(sub { });
            $weak = $own->poll;
        };
        local $File::Temp::KEEP_ALL = 1;
        is threads->create({ scalar => 1 }, $in_thread)->join, 1, 'a thread runs a Loop of its own';
    }
    is answers($loop, $probe), $row->{answer}, 'it still works';
    finish $loop, $probe;
};

subtest 'any order of global destruction is safe' => sub {
    for my $level (0, 2) {
        local $ENV{PERL_DESTRUCT_LEVEL} = $level;
        child_prints sub {
            my $loop = Linux::Event::Loop->new;
            for my $probe (map { probe($_, loop => $loop) } resources()) {
                my ($method, @arguments) = $probe->{row}{end}->@*;
                @$probe{qw(cycle loop)} = ($probe, $loop);
                $probe->{guard} = guard(sub {
                    exception(sub { $probe->{object}->$method(@arguments) });
                });
            }
        }, '', "at level $level";
    }
};

done_testing;

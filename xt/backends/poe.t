use v5.36;
use lib 't/lib';

use Local::Test qw(in_child);
use Test::More;

is_deeply [
    in_child(
        <<'PERL')], [0, "POE::Loop::LinuxEvent native alarm caught: no luck\n"], 'another driver serves POE';
use POE::Loop::LinuxEvent;
use POE;
my $loop = Linux::Event::Loop->default;
print POE::Kernel->poe_kernel_loop;
$loop->defer(sub (@) { print ' native' });
POE::Session->create(inline_states => {
    _start => sub { $_[KERNEL]->delay(ring => 0.01) },
    ring   => sub { print ' alarm'; die "no luck\n" },
});
eval { $loop->run } or print " caught: $@";
POE::Kernel->run;
PERL

is_deeply [in_child(<<'PERL')], [0, "child\nparent\n"], 'a forked child goes on, and leaves the parent alone';
use POE 'Loop::LinuxEvent';
my $name = 'parent';
POE::Session->create(inline_states => { _start => sub { $_[KERNEL]->delay(ring => 0.05) }, ring => sub { say $name } });
my $pid = fork // die "fork: $!";
$pid ? waitpid $pid, 0 : ($name = 'child');
POE::Kernel->run;
PERL

like(
    (in_child('use POE; require POE::Loop::LinuxEvent'))[1],
    qr/POE already uses POE::Loop::Select/,
    'loaded too late'
);

done_testing;

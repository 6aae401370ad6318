use v5.36;

use Errno qw(EAGAIN EINTR EMFILE ENOMEM ENOSYS EPERM);
use Test::More;

use lib 't/lib';
use Local::Test qw(in_child);

# The same core with its `faults` feature, and with checks for overflow. The loader finds it first.
my $target = ($ENV{CARGO_TARGET_DIR} // 'target') . '/faults';
system(qw(cargo build --quiet --locked --package linux-event-ffi --features faults --target-dir), $target) ==
    0
    or die 'cargo failed';
local $ENV{LD_LIBRARY_PATH} = "$target/debug";

my @WRITES    = qw(send sendmmsg sendmsg sendto pwritev2 writev sendfile);
my @TRANSFERS = (@WRITES, qw(recv recvmmsg recvmsg read accept4));

sub rules ($errno, $percent, @calls) {
    join ' ', map { "$_:$errno:$percent" } @calls;
}

sub prints_under ($rules, $source, $expected, $name) {
    local $Test::Builder::Level = $Test::Builder::Level + 1;
    local $ENV{LINUX_EVENT_FAULTS} = $rules;
    my ($status, $output) = in_child("use lib 't/lib'; use Linux::Event::Loop; $source");
    return like "status $status: $output", qr/\Astatus 0: $expected\z/, $name;
}

sub survives ($rules, $may_fail, $name) {
    local $Test::Builder::Level = $Test::Builder::Level + 1;
    return prints_under $rules, <<~"PERL", 'sound', $name;
        use Local::Random::World;
        \$SIG{USR1} = sub { };
        say for map { Local::Random::World->faults_of(\$_, may_fail => $may_fail) } 1 .. 150;
        print 'sound';
        PERL
}

prints_under rules(EMFILE, 100, 'epoll_create1'), 'eval { Linux::Event::Loop->new }; print $@',
    '.*Too many open files.*\n?',
    'this build has the faults';

survives rules(EINTR,  30,  '*'),        0, 'EINTR, from any call, loses nothing';
survives rules(EAGAIN, 30,  @TRANSFERS), 0, 'nor does EAGAIN';
survives rules(0,      50,  'short'),    0, 'nor do short writes';
survives rules($_,     100, 'pwritev2'), 0, "pipes do without pwritev2 (errno $_)"         for ENOSYS, EPERM;
survives rules($_,     2,   '*'), 1, "a call that fails for good leaks nothing (errno $_)" for ENOMEM, EMFILE;

prints_under rules($_, 100, 'pidfd_open'),
    <<'PERL', '.*pidfd_open.* -1', "spawn names the call that is missing, and leaves no child (errno $_)" for ENOSYS, EPERM;
    use Linux::Event::Kernel::Process;
    my $loop = Linux::Event::Loop->new;
    eval { Linux::Event::Kernel::Process->spawn(loop => $loop, command => [qw(sleep 20)], on_exit => sub ($) { }) };
    print $@ =~ s/\n//r, ' ', wait;
PERL

prints_under rules(EPERM, 100, 'accept4'),
    <<'PERL', '[3-9]', 'an accept that always fails is tried again, without a spin';
    use Linux::Event::Test::Clock;
    use Local::Sources qw(client_of listener);
    my ($clock, $loop, $errors) = (Linux::Event::Test::Clock->new(auto => 1), Linux::Event::Loop->new);
    my $client = client_of(listener($loop, on_error => sub (@) { exit 1 if ++$errors > 9 }));
    $loop->run_for(0.45);
    print $errors;
PERL

done_testing;

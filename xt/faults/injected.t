use v5.36;

use Errno qw(EAGAIN EINTR EIO EMFILE ENOENT ENOMEM ENOSPC ENOSYS EOPNOTSUPP EPERM);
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

my $REPLACE = <<'PERL';
    use File::Temp ();
    use Linux::Event::File;
    use Local::Files qw(error_of names_in slurp spew);
    use Local::Test  qw(fd_count);
    my ($folder, $loop) = (File::Temp->newdir, Linux::Event::Loop->new);
    my $files = Linux::Event::File->new(loop => $loop);
    error_of($files, stat => my $path = spew("$folder/file", 'old'));
    my $descriptors = fd_count;
    my $error       = error_of($files, write_file => $path, 'new');
    print join ' ', $error ? $error->errno : 'done', slurp($path), names_in($folder)->@*, fd_count() - $descriptors;
PERL

# Where linkat fails, write_file uses a temporary file with a name.
for my $way ('', rules(ENOENT, 100, 'linkat')) {
    my $name = $way ? 'with a named temporary file' : 'with an unnamed one';
    prints_under "$way " . rules(EINTR, 30, '*'), $REPLACE, 'done new file 0', "write_file works $name";
    prints_under "$way " . rules(ENOSPC, 100, $_), $REPLACE, ENOSPC . ' old file 0',
        "and leaves nothing if $_ fails"
        for qw(open pwrite fchmod fsync rename), $way ? () : 'linkat';
}

prints_under rules(EOPNOTSUPP, 100, qw(preadv2 pwritev2)),
    <<'PERL', 'oldnew', 'read_at and append do without flags';
    use File::Temp ();
    use Linux::Event::File;
    use Local::Files qw(result_of);
    my $files = Linux::Event::File->new(loop => my $loop = Linux::Event::Loop->new);
    my $file  = File::Temp->new;
    result_of($files, write_at => $file, 0, 'old');
    result_of($files, append => $file, 'new');
    print result_of($files, read_at => $file, 0, 6);
PERL

prints_under rules(EIO, 100, $_),
    <<'PERL', 'openpty 0 -1', "a terminal that fails in $_ leaves nothing" for qw(posix_openpt unlockpt ioctl);
    use Linux::Event::Kernel::Process;
    use Local::Test qw(fd_count);
    my $loop        = Linux::Event::Loop->new;
    my $descriptors = fd_count;
    eval { Linux::Event::Kernel::Process->spawn(loop => $loop, command => [qw(sleep 20)], pty => {}, on_exit => sub ($) { }) };
    print join ' ', $@->operation, fd_count() - $descriptors, wait;
PERL

done_testing;

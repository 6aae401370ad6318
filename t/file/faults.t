use v5.36;
use lib 't/lib';

use Errno      qw(EFBIG EMFILE ENOSPC);
use File::Temp ();
use Linux::Event::File;
use Local::Files qw(error_of names_in result_of slurp spew);
use Local::Loop  qw(timer);
use Local::Resolver;
use Local::Sockets qw(error_is);
use Local::Test    qw(in_child loop_sleeps skip_under_valgrind wait_for);
use POSIX          ();
use Test::More;

my $loop  = Linux::Event::Loop->new;
my $files = Linux::Event::File->new(loop => $loop);

my $START = <<~'PERL';
    use v5.36;
    use Linux::Event::File;
    my $files = Linux::Event::File->new(loop => my $loop = Linux::Event::Loop->new);
    PERL

# Runs a shell command, and then the program.
sub perl_after ($wrapper, $command, $source, @arguments) {
    my @perl = ($^X, (map { "-I$_" } grep { !ref } @INC), '-e', "alarm 100; $START $source");
    open my $child, '-|', @$wrapper, 'sh', '-c', qq{$command && exec "\$@"}, 'sh', @perl, @arguments
        or die "sh: $!";
    return join '', readline $child;
}

my $OVERFLOW = <<~'PERL';
    use Local::Files qw(error_of names_in slurp spew);
    my $path = spew("$ARGV[0]/file", 'old');
    print join ' ', error_of($files, write_file => $path, 'x' x 1e6)->errno, slurp($path), names_in($ARGV[0])->@*;
    PERL

subtest 'a full disk leaves the old file, and no other' => sub {
    my $folder  = File::Temp->newdir;
    my @private = qw(unshare --map-root-user --mount);
    my $mount   = "mount -t tmpfs -o size=64k none '$folder'";
    plan skip_all => 'cannot mount a small file system' if system "@private $mount 2>/dev/null";
    is perl_after(\@private, $mount, $OVERFLOW, $folder), ENOSPC . ' old file', 'ENOSPC';
};

subtest 'so does a limit on the size of files' => sub {
    is perl_after([], 'ulimit -f 64', $OVERFLOW, File::Temp->newdir), EFBIG . ' old file', 'with no SIGXFSZ';
};

subtest 'a write to a full device fails' => sub {
    open my $full, '>', '/dev/full' or plan skip_all => "/dev/full: $!";
    error_is error_of($files, append => $full, 'x'), 'file/append',
        errno => ENOSPC,
        path  => '/dev/full';
    error_is error_of($files, write_at => $full, 0, 'x'), 'file/write_at', errno => ENOSPC;
};

subtest 'a kill in the middle of write_file leaves the old file' => sub {
    my $folder = File::Temp->newdir;
    my $path   = spew("$folder/file", 'old');

    # The program watches its own temporary file grow. If it finishes first, it tries again.
    my ($status, $output) = in_child($START . <<~'PERL', $path);
        use Local::Files qw(spew);
        my $bytes = 'x' x 30e6;
        while (1) {
            $files->write_file(spew($ARGV[0], 'old'), $bytes, sub ($error) { die $error if $error });
            while ($loop->alive) {
                for my $link (glob '/proc/self/fd/*') {
                    my $name = readlink($link) // next;
                    next if $name !~ m{/#\d+ \(deleted\)\z|\.tmp\z} || !(my $size = -s $link);
                    print $name and kill KILL => $$ if $size < 15e6;
                }
                $loop->run_once(0);
            }
        }
        PERL
    is_deeply [$status, slurp($path)], [POSIX::SIGKILL, 'old'], 'whole';
SKIP: {
        skip 'this file system has no unnamed files', 1 if $output =~ /\.tmp\z/;
        is_deeply names_in($folder), ['file'], 'and no other';
    }
};

subtest 'running out of descriptors is an Error' => sub {
    skip_under_valgrind 'sets its own limit';
    is perl_after([], 'ulimit -n 50', <<~'PERL'), join(' ', (EMFILE) x 3, 13), 'and it passes';
        use Local::Files qw(error_of result_of);
        my @held;
        while (open my $handle, '<', '/dev/null') { push @held, $handle }
        my @errors = error_of($files, stat => '/');
        pop @held;
        my @fields = result_of($files, stat => '/');
        push @errors, error_of($files, read_file => $^X), error_of($files, sync => $held[0]);
        print join ' ', (map { $_->errno } @errors), scalar @fields;
        PERL
};

subtest 'a FIFO with no writer holds up nothing else' => sub {
    my $folder = File::Temp->newdir;
    POSIX::mkfifo(my $fifo = "$folder/fifo", oct 600) or die "mkfifo: $!";
    my @hung = map { $files->read_file($fifo, \&fail) } 1 .. 4;
    my ($has_fired, $has_answered);
    $files->stat('/', sub (@) { $has_answered = 1 });
    timer($loop, sub ($) { $has_fired = 1 }, after => 0.01);
    ok wait_for($loop, sub { $has_fired }), 'a Timer fires';
    Local::Resolver::script('peer.test', addresses => ['127.0.0.1']);
    is result_of($loop, resolve => 'peer.test')->host, '127.0.0.1', 'a name is looked up';
    loop_sleeps $loop;
    ok !$has_answered, 'all four threads are taken';

    $_->cancel for @hung;
    ok wait_for($loop, sub { $has_answered }), 'until their operations are cancelled';
    error_is error_of($files, open => $fifo, '<', timeout => 0.01), 'timeout/open' for 1 .. 5;
    ok result_of($files, stat => '/'), 'or time out';

    is_deeply [in_child($START . <<~'PERL', $fifo)], [3 << 8, ''], 'and exit does not wait';
        $files->read_file($ARGV[0], sub (@) { print 'called' }) for 1 .. 8;
        $loop->run_for(0.05);
        exit 3;
        PERL
};

done_testing;

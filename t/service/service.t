use v5.36;
use lib 't/lib';

use File::Temp ();
use IO::Socket::INET;
use IO::Socket::UNIX;
use List::Util qw(max min uniq);
use Linux::Event::Service;
use Local::Program;
use Local::Test qw(exception refused);
use Socket      qw(SOCK_DGRAM);
use Test::More;
use Time::HiRes qw(sleep);

alarm 280;
local $SIG{PIPE} = 'IGNORE';

# Not TMPDIR, which another user may be unable to enter.
my $directory = File::Temp->newdir(DIR => '/tmp');
chmod 01777, $directory;

# A worker answers each line with its pid and the contents of the file `version`, which it read at its start.
my $SERVER = <<'PERL';
use v5.36;
use Linux::Event::IO::Sock::Listener;
use Linux::Event::Kernel::Timer;
use Linux::Event::Service;
STDOUT->autoflush(1);
my ($directory, $options) = @ARGV;
my $supervisor = $$;
END { say 'END ran in a worker' if $$ != $supervisor }

sub answer ($stream, $version, $request) {
    return exit 3 if $request eq 'exit';
    kill QUIT => $$ if $request eq 'retire';
    return say "holding $$" if $request eq 'hold';
    if ($request eq 'hang') { say "hanging $$"; sleep 100 }
    $version = join ',', $<, $>, $(, $) if $request eq 'ids';
    $version = join ',', grep {/^(LISTEN_|NOTIFY_)/} keys %ENV if $request eq 'env';
    $stream->end("$$ $version\n");
}

Linux::Event::Service->new(
    listen    => [{ host => '127.0.0.1', port => 0 }],
    workers   => 2,
    on_ready  => sub ($service) { say 'ready ', join ' ', map { $_->port // $_->path } $service->addresses },
    on_worker => sub ($loop, @handles) {
        open my $file, '<', "$directory/version" or die "no version: $!\n";
        my $version = readline $file;
        sleep 100 if $version eq 'stuck';
        my %recipe = (framer => 'Line', on_message => sub ($stream, $line) { answer($stream, $version, $line) });
        Linux::Event::IO::Sock::Listener->new(loop => $loop, fh => $_, stream => \%recipe) for @handles;
    },
    eval $options,
)->run;
say 'stopped';
PERL

sub set_version ($version) {
    return unlink "$directory/version" if !defined $version;
    open my $file, '>', "$directory/version" or die "version: $!";
    print {$file} $version;
    return close $file;
}

sub launch ($options = '') { Local::Program->perl('-e', $SERVER, $directory, $options) }

sub start ($options = '') {
    set_version(1);
    my $server = launch($options);
    my $line   = $server->line // 'no output';
    return ($server, $line =~ /\Aready (.*)/ ? split ' ', $1 : die "the server did not start: $line");
}

sub request ($place, $line = 'hello') {
    my $socket = $place =~ /\D/ ? IO::Socket::UNIX->new($place) : IO::Socket::INET->new("127.0.0.1:$place");
    print {$socket} "$line\n" if $socket;
    return $socket;
}

sub answer ($socket)  { split ' ', ($socket && readline $socket) // '' }
sub ask    (@request) { answer(request(@request)) }

sub status_of ($pid, $field) {
    open my $file, '<', "/proc/$pid/status" or return '';
    return (map { /\A$field:\s*(\S+)/ } readline $file)[0] // '';
}

sub is_alive ($pid) { status_of($pid, 'State') =~ /[RSD]/ }

sub await_sleep (@pids) {
    sleep 0.002 while grep { status_of($_, 'State') ne 'S' } @pids;
}

sub workers_at ($port, $count) {
    my %seen;
    $seen{ (ask($port))[0] } = 1 while keys %seen < $count;
    return keys %seen;
}

subtest 'idle workers take turns, and a connection wakes one of them' => sub {
    my ($server, $port) = start('workers => 4');
    my @workers = workers_at($port, 4);
    my %served;
    for (1 .. 40) { await_sleep(@workers); $served{ (ask($port))[0] }++ }
    cmp_ok min(map { $_ // 0 } @served{@workers}), '>=', 8, 'each serves its share';

    my $wakes = sub () {
        await_sleep(@workers);
        map { status_of($_, 'voluntary_ctxt_switches') } @workers;
    };
    my @woken;
    for (1 .. 9) {
        my @before = $wakes->();
        ask($port);
        my @after = $wakes->();
        push @woken, scalar grep { $after[$_] > $before[$_] } keys @workers;
    }
    is((sort @woken)[4], 1, 'the others sleep on');
    is_deeply [$server->stop], [0, "stopped\n"],
        'run returns, and no worker runs an END block of the supervisor';
};

subtest 'a reload under load fails no request' => sub {
    my ($server,   $port)   = start();
    my ($failures, $newest) = (0, 0);
    my $load = sub () {
        for my $socket (map { request($port) } 1 .. 20) {
            my (undef, $version) = answer($socket);
            $version ? $newest = max($newest, $version) : $failures++;
        }
    };
    for my $version (2 .. 6) {
        my @old = workers_at($port, 2);
        set_version($version);
        kill HUP => $server->pid;
        $load->() while $newest < $version || grep { is_alive($_) } @old;
        like $server->line, qr/\Aready/, "version $version serves, and the old workers have gone";
    }
    is $failures, 0, 'every request was answered';
};

subtest 'an async on_worker is ready when it has finished' => sub {
    plan skip_all => 'needs Future' if !eval { require Future; Future->VERSION(0.49) };
    my $with =
        sub ($step) { launch("workers => 1, on_worker => sub (\$loop, \$) { \$loop->sleep(0.05)->$step }") };
    my $server = $with->('on_done(sub { say "set up" })');
    like $server->line, qr/\Aset up/, 'it finishes';
    like $server->line, qr/\Aready/,  'before the Service is ready';
    $server->stop;
    like $with->('then_fail("bad settings")')->line, qr/could not start: bad settings/,
        'its failure is a failure to start';
};

subtest 'if the new workers fail, the old stay' => sub {
    my ($server, $port) = start();
    my @old = workers_at($port, 2);
    set_version(undef);
    kill HUP => $server->pid;
    like $server->line, qr/\Areload failed.*could not start: no version/, 'the reason is reported';
    is_deeply [sort { $a <=> $b } workers_at($port, 2)], [sort { $a <=> $b } @old], 'they go on serving';
    set_version(2);
    kill HUP => $server->pid;
    like $server->line, qr/\Aready/, 'and a later reload works';
};

subtest 'a worker that ends is replaced' => sub {
    my ($server, $port) = start('workers => 1');
    my ($first) = ask($port);
    kill KILL => $first;
    is $server->line, "worker $first was killed by signal 9\n", 'a kill is reported';
    my ($second) = ask($port);
    ask($port, 'exit');
    is $server->line, "worker $second exited with code 3\n", 'and so is an exit';

    my $held = request($port, 'hold');
    my ($third) = $server->line =~ /(\d+)/;
    ask($port, 'retire');
    ok 1 < uniq($third, workers_at($port, 1), workers_at($port, 1)) && is_alive($third),
        'one that sends itself QUIT has a successor while it drains';
};

subtest 'workers that cannot start make run fail' => sub {
    set_version(undef);
    my ($status, $output) = launch()->finish;
    ok $status, 'at the start';
    like $output, qr/\Aworker: worker \d+ could not start: no version/, 'with their reason';

    set_version('stuck');
    like(
        (launch('start_timeout => 0.1, workers => 1')->finish)[1],
        qr/was not ready within 0.1 s/,
        'or a timeout'
    );

    my ($server, $port) = start('workers => 1');
    set_version(undef);
    ask($port, 'exit');
    ($status, $output) = $server->finish;
    ok $status, 'and later, when none is left';
    is scalar(() = $output =~ /could not start: no version/g), 5, 'after five tries';
};

subtest 'a shutdown drains' => sub {
    my ($server, $port) =
        start('workers => 1, on_drain => sub ($loop, $done) { say "draining"; $loop->defer($done) }');
    my $held = request($port, 'hold');
    $server->line;
    kill INT => $server->pid;
    is $server->line, "draining\n", 'on_drain runs';
    ok !request($port), 'new clients are refused';
    print {$held} "hello\n";
    is((answer($held))[1], 1, 'an open connection is still served');
    close $held;
    is_deeply [$server->finish], [0, "stopped\n"], 'and then run returns';

    ($server, $port) = start('grace => 0.1');
    my @clients =
        (request($port, 'hold'), scalar $server->line, request($port, 'hang'), scalar $server->line);
    like(($server->stop)[1], qr/\Aworker \d+ did not exit within grace\nstopped\n\z/,
        'grace bounds the wait');
};

subtest 'workers do not outlive the supervisor' => sub {
    my ($server, $port) = start();
    my $client = request($port, 'hang');
    $server->line;
    kill KILL => $server->pid;
    is_deeply [$server->finish], [9, ''], 'their output ends with its own';
};

for my $name ("$directory/notify", "\@linux-event-test-$$") {
    subtest 'the service manager is told at ' . ($name =~ /\A@/ ? 'an abstract name' : 'a path') => sub {
        my $manager = IO::Socket::UNIX->new(Type => SOCK_DGRAM, Local => $name =~ s/\A@/\0/r)
            or die "bind: $!";
        my $next = sub () { $manager->recv(my $message, 4096); $message };
        local $ENV{NOTIFY_SOCKET} = $name;
        my ($server, $port) = start();
        is $next->(), 'READY=1', 'ready';
        is((ask($port, 'env'))[1], undef, 'workers do not see the variable');
        kill HUP => $server->pid;
        like $next->(), qr/\ARELOADING=1\nMONOTONIC_USEC=\d+\z/, 'reloading';
        is $next->(), 'READY=1', 'ready again';
        $server->stop;
        is $next->(), 'STOPPING=1', 'stopping';

        local $ENV{WATCHDOG_USEC} = 400_000;
        ($server) = start();
        ok scalar(grep { $next->() eq 'WATCHDOG=1' } 1, 2), 'the watchdog is fed';
        close $manager;
    };
}

subtest 'sockets come from systemd' => sub {
    plan skip_all => 'needs systemd-socket-activate'
        if !Local::Program->is_installed('systemd-socket-activate');
    set_version(1);
    my @paths  = map { "$directory/activated-$_" } 1, 2;
    my $server = Local::Program->start(
        'systemd-socket-activate', (map { ('-l', $_) } @paths),
        $^X, (map { "-I$_" } grep { !ref } @INC),
        '-e', $SERVER, $directory, ''
    );
    $server->line for @paths;
    is((ask($_))[1], 1, 'a client is served') for @paths;
    is((ask($paths[0], 'env'))[1], undef, 'workers do not see the variables');

    # One worker may have served all that before the other is ready.
    my $line;
    do { $line = $server->line } while defined $line && $line !~ /\Aready/;
    is $line, "ready @paths\n", 'they take the place of listen';
};

subtest 'user and group' => sub {
    my (undef, undef, $uid, $gid) = getpwnam 'nobody';
    plan skip_all => 'needs root, and the user nobody' if $> != 0 || !$uid;
    my $path = "$directory/socket";
    my ($server) = start("user => 'nobody', listen => [{ unix => '$path' }]");
    is join(' ', (ask($path, 'ids'))[1, 2, 3]), "$uid,$uid,$gid $gid,$gid $gid", 'are all that a worker has';
    is status_of($server->pid, 'Uid'),          $uid,                            'the supervisor too';
    $server->stop;
    ok !-e $path, 'the socket file is removed';
};

subtest 'refusals' => sub {
    my $new = sub (%options) {
        sub {
            Linux::Event::Service->new(listen => [], on_worker => sub (@) { }, %options);
        }
    };
    refused sub { Linux::Event::Service->new(listen => []) }, 'on_worker is required';
    refused sub {
        Linux::Event::Service->new(on_worker => sub (@) { });
    }, 'listen is required';
    refused $new->(listen  => [80]),               'listen must be an array of hash references';
    refused $new->(listen  => [{ stream => {} }]), 'stream does not belong in listen';
    refused $new->(workers => 0),                  'workers must be a positive integer';
    refused $new->(user    => 'no such user'),     'there is no user';
    refused $new->(group   => 'no such group'),    'there is no group';
    my $taken = IO::Socket::INET->new(LocalAddr => '127.0.0.1', Listen => 1);
    like exception($new->(listen => [{ host => '127.0.0.1', port => $taken->sockport }])), qr/in use/,
        'a port in use';
};

done_testing;

use v5.36;
use lib 't/lib';

use File::Spec    ();
use File::Temp    qw(tempdir);
use Local::Suites qw(can_isolate run_file);
use Test::More;

# The frameworks' own tests, on our back ends. They take minutes, so they run only on request:
#
#     tools/fetch-framework-tests /tmp/frameworks
#     LINUX_EVENT_FRAMEWORKS=/tmp/frameworks prove -bv xt/backends/wider-suites.t
#
# A file may fail only if it also fails on the framework's own loop.

my $sources = $ENV{LINUX_EVENT_FRAMEWORKS} or plan skip_all => 'LINUX_EVENT_FRAMEWORKS is not set';
can_isolate()                              or die "this needs a network namespace, from unshare(1)\n";

# Some files limit real time, which a busy host can miss.
my $ATTEMPTS = 3;

# `left_out` has the files that name another host, or look a name up.
my @FRAMEWORKS = (
    {
        name     => 'AnyEvent',
        files    => 't/0[1-9]_*.t t/1[13]_*.t t/80_*.t t/handle/*.t',
        left_out => qr/05_dns|03_http_req|04_listen/,
        convert  => sub ($text) { $text =~ s/AnyEvent::Impl::\KPerl\b/LinuxEvent/gr },
        ours     => { PERL_ANYEVENT_MODEL => 'LinuxEvent' },
    },
    {
        name     => 'IO-Async',
        files    => 't/19*.t t/[2-7]*.t',
        left_out => qr/50resolver/,
        adapt    => \&for_older_test2,
        convert  => sub ($text) { $text =~ s/->new_builtin\b/->really_new/gr },
        ours     => { IO_ASYNC_LOOP => 'LinuxEvent' },
        switches => ['-Ilib'],
    },
    {
        name     => 'Mojolicious',
        files    => 't/mojo/{daemon,ioloop,prefork,promise,reactor_poll,subprocess.t,user_agent,websocket}*',
        left_out => qr/online|daemon_ipv6_tls|websocket_proxy_tls|websocket_frames/,
        convert  => sub ($text) { $text =~ s/Mojo::Reactor::\KPoll\b/LinuxEvent/gr },
        ours     => {},
        switches => ['-Ilib'],
    },
);

local @ENV{qw(TEST_QUICK_TIMERS TEST_IPV6 TEST_PREFORK TEST_SUBPROCESS TEST_TLS TEST_UNIX TEST_ASYNC_AWAIT)}
    = (1) x 7;

# Test2 has the reference count checks only since 0.000149.
sub for_older_test2 ($text) {
    return $text if eval { require Test2::V0; Test2::V0->VERSION(0.000149) };
    return $text =~
        s/^use Test2::V0 0.000149;/use Test2::V0; use Test::Refcount import => [qw(is_oneref is_refcount refcount)];/mr;
}

sub rewrite ($from, $to, $change) {
    open my $original, '<', $from or die "$from: $!";
    my $text = $change->(join '', readline $original);
    open my $copy, '>', $to or die "$to: $!";
    print {$copy} $text;
    return close($copy) || die "$to: $!";
}

sub run_on_ours ($framework, $directory, $file) {
    my $converted = $file =~ s/\.t\z/.ours/r;
    rewrite("$directory/$file", "$directory/$file",      $framework->{adapt}) if $framework->{adapt};
    rewrite("$directory/$file", "$directory/$converted", $framework->{convert});

    local @ENV{ keys $framework->{ours}->%* } = values $framework->{ours}->%*;
    my @outcome;
    for (1 .. $ATTEMPTS) {
        @outcome = run_file($directory, $converted, ($framework->{switches} // [])->@*);
        last if $outcome[0] ne 'failed';
    }
    return @outcome;
}

for my $framework (grep { !@ARGV || "@ARGV" =~ /$_->{name}/ } @FRAMEWORKS) {
    my ($source) = grep { -d } glob File::Spec->rel2abs($sources) . "/$framework->{name}-*";
    ok $source, "$framework->{name}: the source is there" or next;
    my $directory = tempdir(CLEANUP => 1);
    system('cp', '-r', "$source/.", $directory) == 0 or die "cannot copy $source\n";

    my @files = map { File::Spec->abs2rel($_, $directory) } map { glob "$directory/$_" } split ' ',
        $framework->{files};
    my %count;
    for my $file (grep { $_ !~ $framework->{left_out} } @files) {
        my ($result, $checks, $output) = run_on_ours($framework, $directory, $file);
        my ($own) =
            $result eq 'passed' ? $result : run_file($directory, $file, ($framework->{switches} // [])->@*);
        my $summary = $result eq 'passed' ? "passed, $checks checks" : "$result, and $own on its own loop";
        is $result, $own, "$framework->{name} $file $summary" or diag $output =~ s/^ *ok .*\n//mgr;
        $count{$result}++;
    }
    cmp_ok $count{passed} // 0, '>', 4 * ($count{failed} // 0),
        "$framework->{name}: few files fail on both loops";
}

done_testing;

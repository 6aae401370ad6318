use v5.36;
use lib 't/lib';

use File::Basename qw(dirname);
use File::Path     qw(make_path);
use File::Temp     qw(tempdir);
use Local::Test    qw(run_perl);
use Test::More;

my ($CORE, $LIB) = ('crates/core/src', 'lib/Linux/Event');

# A small tree that keeps every rule. What looks wrong in it is in comments and strings.
my %SOUND = (
    "$CORE/sys/io.rs"               => 'unsafe { libc::close(fd) }',
    "$CORE/base/value.rs"           => qq{use crate::sys::io; // crate::engine\nlet text = "libc::close";},
    "$CORE/resources/dgram/mod.rs"  => 'use crate::{base::value, resources::dgram::queue};',
    "$CORE/resources/stream/mod.rs" => "mod tests {\n use super::*; use super::super::stream::link; }",
    'crates/ffi/src/calls/mod.rs'   => 'use crate::options::Argument; unsafe {}',
    'xs/fast/entry.c'               => "static void trick(void) {}\nstatic void enter(void) { trick(); }",
    'xs/plain/entry.c'              => 'static void enter(void) {}',
    'xs/glue/run.c'                 => 'static void run(void) { enter(); }',
    'xs/xsubs/timer.c'              => 'static void new_timer(void) { run(); }',
    "$LIB/_Core/Native.pm"          => q{my $name = 'Linux::Event::Loop'; # Linux::Event::Loop->new},
    "$LIB/_Loop/Watch.pm"           => 'use Linux::Event::_Core::Native;',
    "$LIB/Loop.pm"                  => 'use Linux::Event::_Loop::Watch;',
    "$LIB/Pool.pm"                  => 'use Linux::Event::_Pool::Worker;',
    "$LIB/_Pool/Worker.pm"          => 'use Linux::Event::Loop;',
);

sub check_tree (%files) {
    my $root = tempdir(CLEANUP => 1);
    while (my ($name, $text) = each %files) {
        make_path(dirname("$root/$name"));
        open my $file, '>', "$root/$name" or die "$name: $!";
        say {$file} $text;
        close $file or die "$name: $!";
    }
    return run_perl('tools/check-layers', $root);
}

is_deeply [check_tree(%SOUND)], [0, ''], 'a sound tree passes';

for my $case (
    ["$CORE/base/bad.rs",             'use crate::engine::Runtime;',              'base may not use engine'],
    ["$CORE/base/bad.rs",             'use crate::{sys::{a, b}, net::{c as d}};', 'base may not use net'],
    ["$CORE/base/bad.rs",             'super::super::codec::cut()',               'base may not use codec'],
    ["$CORE/net/bad.rs",              'use crate::Runtime;',                      'net may not use Runtime'],
    ["$CORE/resources/bad.rs",        'use super::stream::Stream;',               'its sibling stream'],
    ["$CORE/resources/stream/bad.rs", 'crate::resources::dgram::send()',          'its sibling dgram'],
    ["$CORE/net/bad.rs",              'libc::EINTR',                              'libc belongs in sys'],
    ['crates/ffi/src/abi/bad.rs',     'use nix::unistd;',                         'nix belongs in sys'],
    ['crates/web/src/bad.rs',         'unsafe {}',                                'unsafe belongs in sys'],
    ["$CORE/misc/bad.rs",             '',                                         'is in no layer'],
    ['crates/ffi/src/abi/bad.rs',     'use crate::calls::table;',                 'abi may not use calls'],
    ['xs/glue/bad.c',                 'static void f(void) { new_timer(); }',     'new_timer, of xsubs'],
    ['xs/xsubs/bad.xsh',              'trick();',                                 'trick, of fast'],
    ['xs/plain/bad.c',                'static void f(void) { trick(); }',         'trick, of fast'],
    ['xs/misc/bad.c',                 '',                                         'is in no layer'],
    ["$LIB/_Core/Bad.pm",             'require Linux::Event::_Loop::Watch;',      '_Core may not use _Loop'],
    ["$LIB/_Loop/Bad.pm",             'Linux::Event::Loop::fork();', 'Loop, which depends on it'],
    ["$LIB/_Loop/Bad.pm",             'Linux::Event::Pool->new;',    'Pool, which depends on it'],
    )
{
    my ($file, $text, $complaint) = @$case;
    my ($status, $output) = check_tree(%SOUND, $file => $text);
    like "$status $output", qr/\A256 \Q$file\E:.*\Q$complaint\E$/m, "$file: $complaint";
}

done_testing;

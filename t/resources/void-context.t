#!/usr/bin/env perl
use v5.36;
use lib 't/lib';

use IO::Socket::INET;
use Local::Loop qw(warnings_of);
use Local::Test qw(unix_pair);
use Test::More;

my @data    = (on_data => sub (@) { });
my @address = (host    => '127.0.0.1', port => 0);
my $server  = IO::Socket::INET->new(LocalAddr => '127.0.0.1', Listen => 5) or die "listen: $@";
my @server  = (host => '127.0.0.1', port => $server->sockport);

sub ignoring ($name) { ($name => sub (@) { }) }

my @CONSTRUCTORS = (
    ['IO::Pipe', new => sub { pipe my $reader, my $writer or die "pipe: $!"; (write_fh => $writer) }],
    ['IO::TTY',  new => sub { open my $master, '+<', '/dev/ptmx' or die "ptmx: $!"; (fh => $master, @data) }],
    ['IO::Sock::Stream',   new     => sub { (fh => (unix_pair())[0], @data) }],
    ['IO::Sock::Stream',   connect => sub { (@server,  @data) }],
    ['IO::Sock::Listener', new     => sub { (@address, stream => {@data}) }],
    ['IO::Sock::Dgram',    new     => sub { (@address, ignoring('on_datagram')) }],
    ['IO::Sock::Dgram',    connect => sub { (@server,  ignoring('on_datagram')) }],
    ['Kernel::Timer',      new     => sub { (after   => 1,                ignoring('on_timer')) }],
    ['Kernel::Signal',     new     => sub { (signals => [POSIX::SIGUSR1], ignoring('on_signal')) }],
    ['Kernel::Event',      new     => sub { ignoring('on_event') }],
    ['Kernel::Inotify',    new     => sub { () }],
    ['Kernel::Process',    spawn   => sub { (command => ['true'], ignoring('on_exit')) }],
);

for my $row (@CONSTRUCTORS) {
    my ($name, $method, $options) = @$row;
    my $class = "Linux::Event::$name";
    require($class =~ s{::}{/}gr . '.pm');
    subtest "$name->$method" => sub {
        my $loop = Linux::Event::Loop->new;
        like join('', warnings_of sub { $class->$method($options->()); return }),
            qr/\A$method\(\): nothing will happen[^\n]*loop[^\n]* at \Q${\__FILE__}\E line \d+\.\n\z/,
            'warns once when its object is lost';
        is_deeply [warnings_of sub { my $kept = $class->$method($options->()) }], [],
            'but not when it is kept';
        is_deeply [warnings_of sub { $class->$method($options->(), loop => $loop); return }], [],
            'or attached';
    };
}

done_testing;

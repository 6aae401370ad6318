use v5.36;
use lib 't/lib';

use Local::Test qw(in_child);
use Test::More;

my $START = <<~'PERL';
    use Linux::Event::IO::Sock::Stream;
    use Linux::Event::Loop;
    use IO::Socket::INET;
    my $server = IO::Socket::INET->new(LocalAddr => '127.0.0.1', Listen => 128) or die "listen: $@";
    sub look_up () {
        my $loop = Linux::Event::Loop->new;
        Linux::Event::IO::Sock::Stream->connect(
            loop => $loop, host => 'localhost', port => $server->sockport, on_data => sub (@) { },
            on_ready => sub ($) { $loop->stop }, on_error => sub (@) { $loop->stop });
        return $loop;
    }
    PERL

is_deeply [in_child($START . <<~'PERL')], [0, '0 crashed'], '%ENV may change during a lookup';
    my $crashed = 0;
    for (1 .. 100) {
        my $pid = fork // die "fork: $!";
        if (!$pid) {
            my $loop = look_up();
            for my $round (1 .. 20) { local %ENV = map { ("NAME$_" => $round) } 1 .. 50 }
            exit 0;
        }
        waitpid $pid, 0;
        $crashed++ if $?;
    }
    print "$crashed crashed";
    PERL

my $SLOW = $START . <<~'PERL';
    use Local::Resolver;
    Local::Resolver::script(localhost => addresses => ['127.0.0.1'], delay => shift);
    sub seen () { join ' ', sort grep { /\A[A-D]=/ } split /\n/, qx{/usr/bin/env} }
    my $loop = look_up();
    @ENV{qw(A B C)} = 1 .. 3;
    delete @ENV{qw(B D)};
    print join '|', seen(), do { local %ENV = (D => 4); seen() }, seen();
    PERL

is_deeply [in_child($SLOW, 3600)], [0, 'A=1 C=3|D=4|A=1 C=3'], 'a change takes effect without waiting for it';
is_deeply [in_child($SLOW . '$loop->run; $ENV{A} = 5; print "|", seen()', 0.3)],
    [0, 'A=1 C=3|D=4|A=1 C=3|A=5 C=3'], 'and outlasts it';

done_testing;

use v5.36;
use lib 't/lib';

use Errno qw(ENOENT);
use Linux::Event::Loop;
use Local::Files qw(error_of result_of slurp);
use Local::Resolver;
use Local::Sockets qw(error_is);
use Local::Test    qw(refused);
use Socket         qw(AF_INET6 inet_aton pack_sockaddr_in pack_sockaddr_un);
use Test::More;

my $loop = Linux::Event::Loop->new;

Local::Resolver::script('both.test', addresses => ['::1', '127.0.0.2', '127.0.0.1']);
Local::Resolver::script('four.test', addresses => ['127.0.0.1']);
Local::Resolver::script('none.test', error     => 'no such name');
Local::Resolver::script('slow.test', addresses => ['127.0.0.1'], delay => 600);
Local::Resolver::script('127.0.0.2', addresses => ['both.test']);
Local::Resolver::script('127.0.0.3', error     => 'no name');

sub hosts (@arguments) {
    return [map { $_->host } result_of($loop, resolve => @arguments)];
}

subtest 'resolve gives Addresses' => sub {
    is_deeply hosts('both.test'),                   [qw(::1 127.0.0.2 127.0.0.1)], "in the resolver's order";
    is_deeply hosts('both.test', family => 'inet'), [qw(127.0.0.2 127.0.0.1)],     'of a family';
    is_deeply hosts('both.test', family => AF_INET6), ['::1'],       'by name or number';
    is_deeply hosts('127.0.0.3'),                     ['127.0.0.3'], 'a literal is not looked up';
    is result_of($loop, resolve => $_, port => 53)->port, 53, 'with the port' for 'four.test', '[::1]';
};

subtest 'reverse_lookup gives the name' => sub {
    my $address = Linux::Event::Address->new(pack_sockaddr_in(80, inet_aton('127.0.0.2')));
    is result_of($loop, reverse_lookup => $_), 'both.test', 'of text or an Address' for '127.0.0.2', $address;
};

subtest 'the hosts file counts' => sub {
    my ($name) = eval { slurp('/etc/hosts') =~ /^127\.0\.0\.1\s+(\S+)/m };
    my $is_first = eval { slurp('/etc/nsswitch.conf') =~ /^hosts:\s+files\b/m };
    plan skip_all => '/etc/hosts does not answer for 127.0.0.1' if !$name || !$is_first;
    is hosts($name, family => 'inet')->[0],             '127.0.0.1', 'forwards';
    is result_of($loop, reverse_lookup => '127.0.0.1'), $name,       'and backwards';
};

subtest 'failures and refusals' => sub {
    error_is error_of($loop, resolve => 'none.test'), 'resolve/resolve',
        errno            => ENOENT,
        host             => 'none.test',
        resolver_message => 'no such name';
    error_is error_of($loop, resolve => $_, family => 'inet6'), 'resolve/resolve',
        host => $_
        for 'four.test',
        '127.0.0.1';
    error_is error_of($loop, reverse_lookup => '127.0.0.3'), 'resolve/reverse_lookup', host => '127.0.0.3';

    refused sub { $loop->resolve($_, \&fail) }, 'host must be a non-empty string' for undef, '', "a\0";
    refused sub { $loop->resolve('four.test', family => 'unix', \&fail) }, 'family must be inet, inet6';
    refused sub { $loop->reverse_lookup($_, \&fail) }, 'address must be an IPv4 or IPv6 address'
        for undef, 'four.test', Linux::Event::Address->new(pack_sockaddr_un('/path'));
    is $loop->alive, 0, 'nothing is left';
};

subtest 'a lookup that hangs' => sub {
    my $operation = $loop->resolve('slow.test', \&fail);
    is_deeply [map { $_->{operation} } $loop->why_alive->@*], ['resolve'], 'shows in why_alive';
    refused sub { $loop->fork }, 'active resolver requests';
    $operation->cancel;
    error_is error_of($loop, resolve => 'slow.test', timeout => 0.01), 'timeout/resolve' for 1 .. 9;
    is_deeply [hosts('four.test'), $loop->alive], [['127.0.0.1'], 0], 'those given up on delay no other';
};

done_testing;

#!/usr/bin/env perl
use v5.36;

use Test::More;

use lib 't/lib';
use Local::Test qw(exception refused);

use Linux::Event::Kernel::Inotify;
use Linux::Event::_Core::Native qw(call call_number);

my $INOTIFY = 'Linux::Event::Kernel::Inotify';

sub error_of_compiling ($code) {
    return eval "sub { $code }" ? undef : $@;    ## no critic (ProhibitStringyEval)
}

subtest 'a misspelt call fails when it is compiled' => sub {
    is error_of_compiling(q{call($_, 'stream.close')}), undef, 'a right one does not';
    like error_of_compiling("Linux::Event::_Core::Native::$_"), qr/no call named 'stream.clsoe'/, $_
        for q{call($_, 'stream.clsoe')}, q{call_runtime('stream.clsoe')},
        q{create('A', hash => 'stream.clsoe')};
    refused sub { Linux::Event::_Core::Native::forward(stream => result => 'clsoe') }, 'no call named';
    refused sub { my $name = 'inotify.state'; call($INOTIFY->new, $name) },            'must be a literal';
};

subtest 'every call that XS names exists' => sub {
    local (@ARGV, $/) = glob 'xs/*/*.{c,xsh}';
    my @names = map { /CALL_(?:NAME|CORE)\([^"\n]*"([\w.]+)"/g } <<>>;
    cmp_ok scalar @names, '>', 5, 'there are some';
    is exception(sub { call_number($_) }), undef, $_ for @names;
};

subtest 'an option may be any Perl value' => sub {
    my %cycle;
    @cycle{qw(a b)} = (\%cycle, [\%cycle]);
    refused sub { $INOTIFY->new(loop => $_) }, 'loop must be an object', "$_"
        for \%cycle, \%ENV, \*STDIN, *STDIN, qr/x/, \\1, v1.2;
    is $INOTIFY->new(data => \%cycle)->data, \%cycle, 'data is not looked into';
    %cycle = ();
};

package Linux::Event::Newcomer {
    use Linux::Event::_Core::Refusal qw(refuse);
    sub start () { refuse('no') }
}

package Linux::Event::Stranger {
    sub start () { $INOTIFY->new(colour => 1) }
}
my $STRANGER_LINE = __LINE__ - 2;

subtest 'a refusal blames the first caller outside the library' => sub {
    my $line = __LINE__ + 1;
    refused sub { Linux::Event::Newcomer::start() }, qr/\Astart\(\): no at \S+ line $line\.$/;
    refused sub { Linux::Event::Stranger::start() }, qr/\Anew\(\): .* line $STRANGER_LINE\.$/;
};

done_testing;

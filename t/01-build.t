#!/usr/bin/env perl
use v5.36;
use lib 'inc';

use Linux::Event::_Core::Native ();
use Local::FastXS;
use Test::More;

sub wanted ($choice, $series, $options = 'MULTIPLICITY') {
    Local::FastXS::is_wanted($choice, series => $series, options => $options);
}

subtest 'xs/fast/ is the default only where it is tested' => sub {
    is wanted(undef, '5.36'), 1, 'a tested Perl';
    is wanted('',    '5.98'), 0, 'an untested one';
    is wanted(undef, '5.36', '-DPERL_RC_STACK'), 0, 'a reference-counted stack';
};

subtest 'LINUX_EVENT_FAST_XS overrides that' => sub {
    is wanted(0, '5.36'), 0, 'off';
    is wanted(1, '5.98'), 1, 'on';
    like eval { wanted(1, '5.36', 'PERL_RC_STACK') } // $@, qr/without PERL_RC_STACK/,
        'unless it would crash';
    like eval { wanted('yes', '5.36') } // $@, qr/must be 0 or 1/, 'a typo is refused';
};

subtest 'the loaded object is the one that the Makefile chose' => sub {
    open my $makefile, '<', 'Makefile' or plan skip_all => 'there is no Makefile';
    my ($variant) = map { m{^INC = .*-Ixs/(\w+)} } readline $makefile;
    close $makefile;
    is Linux::Event::_Core::Native::is_fast_xs() ? 'fast' : 'plain', $variant, "xs/$variant/";
};

done_testing;

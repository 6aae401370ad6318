#!perl
use v5.36;

use Errno qw(EPIPE);
use Test::More;

use Linux::Event::Error;

my %DEFAULT = (
    type    => 'event',
    message => 'Linux::Event error',
    fatal   => 0,
    map { $_ => undef }
        qw(operation errno option host port path family attempts resolver_message pending_bytes
        pending_datagrams limit datagram_size timeout deadline),
);

sub error (%fields) { Linux::Event::Error->new(%fields) }

# In list context, so that a getter that returns no value or two shifts the pairs.
sub fields_of ($error) {
    return { map { $_ => $error->$_ } keys %DEFAULT };
}

subtest 'fields have defaults, however the object was made' => sub {
    is_deeply fields_of(error()),                                  \%DEFAULT, 'no fields';
    is_deeply fields_of(error(map { $_ => undef } keys %DEFAULT)), \%DEFAULT, 'undefined fields';
    is_deeply fields_of(bless {}, 'Linux::Event::Error'),          \%DEFAULT, 'an empty hash';

    my $blessed = bless { type => 'io', operation => 'read', message => 'gone', errno => 5 },
        'Linux::Event::Error';
    is "$blessed", 'read: gone (errno=5)', 'a hash blessed elsewhere is read by its keys';
};

subtest 'each getter returns its own field' => sub {
    my %fields = ((map { $_ => "the $_" } keys %DEFAULT), fatal => 1);
    is_deeply fields_of(error(%fields)), \%fields, 'all fields';
    is error(fatal => 'yes')->fatal, 1, 'a true fatal is 1';
    is error(fatal => '')->fatal,    0, 'a false fatal is 0';
    is_deeply fields_of(error(colour => 'red')), \%DEFAULT, 'an unknown key is ignored';
};

subtest 'the string form' => sub {
    for my $row (
        ['Linux::Event error',    {}],
        ['gone',                  { message => 'gone', type      => 'io' }],
        ['read: gone',            { message => 'gone', operation => 'read' }],
        ['gone (errno=0)',        { message => 'gone', errno     => 0 }],
        ['0: ',                   { message => '',     operation => 0 }],
        ['read: gone (errno=32)', { message => 'gone', operation => 'read', errno => 32 }],
        )
    {
        my ($expected, $fields) = @$row;
        my $error = error(%$fields);
        is_deeply ["$error", $error->as_string, $error->as_string(1, 2)], [($expected) x 3], $expected;
    }

    my $error = error(message => 'gone');
    ok $error eq 'gone' && $error =~ /\Agone\z/, 'eq and matching use it';
    is $error . '!', 'gone!', 'so does concatenation';
    ok $error && !error(message => ''), 'and truth';
};

subtest 'errno from $! is a plain number' => sub {
    local $! = EPIPE;
    is error(message => 'gone', errno => $!)->as_string, 'gone (errno=' . EPIPE . ')', 'in the string form';
};

subtest 'it can be inherited' => sub {

    package My::Error {
        use parent -norequire, 'Linux::Event::Error';
        sub as_string ($self, @) { uc $self->SUPER::as_string }
    }
    my $error = My::Error->new(message => 'gone');
    is ref $error, 'My::Error', 'new blesses into the subclass';
    is "$error",   'GONE',      'overloading calls its as_string';
};

done_testing;

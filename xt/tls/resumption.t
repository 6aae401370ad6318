use v5.36;
use lib 't/lib';

use File::Copy qw(copy);
use File::Temp qw(tempdir);
use Linux::Event::IO::Sock::Listener;
use Local::Certificates qw(authority brief_leaf leaf self_signed);
use Local::Loop         ();
use Local::Program;
use Local::Test qw(wait_for);
use Test::More;

my $loop      = Linux::Event::Loop->new;
my $directory = tempdir(CLEANUP => 1);
my $identity  = self_signed('localhost');
my $root      = authority('root');

sub server (%keys) {
    return Linux::Event::IO::Sock::Listener->new(
        loop      => $loop,
        host      => '127.0.0.1',
        port      => 0,
        stream    => { tls => { %$identity, %keys }, on_data => sub (@) { }, on_error => sub (@) { } },
        on_accept => sub ($self, $stream) { $self->data($stream); $stream->end("welcome\n") },
    );
}

# What openssl s_client gets: 'New', 'Reused' or 'refused'.
sub visit ($listener, @options) {
    $listener->data(undef);
    my $client = Local::Program->start(qw(openssl s_client -ign_eof -connect),
        '127.0.0.1:' . $listener->port, @options);
    wait_for $loop,
        sub { $listener->data && ($listener->data->is_closed || $listener->data->is_write_ended) };
    my (undef, $output) = $client->finish;
    return $output =~ /^welcome$/m && $output =~ /^(New|Reused),/m ? $1 : 'refused';
}

sub as_client ($files, $version, $name) {
    my $session = "$directory/$name$version";
    my @options = ($version, -cert => $files->{cert_file}, -key => $files->{key_file}, -sess_out => $session);
    return (@options, -s $session ? (-sess_in => $session) : ());
}

my @VERSIONS = qw(-tls1_2 -tls1_3);

subtest 'a session ends with the certificate of its client' => sub {
    my $listener = server(client_ca_file => $root->{cert_file});
    my $expiry   = time + 8;
    my $brief    = brief_leaf($root, 'client', $expiry);
    for my $version (@VERSIONS) {
        is visit($listener, as_client($brief, $version, 'brief')), $_, "$version: $_"
            for qw(New Reused Reused);
    }
    wait_for $loop, sub { time > $expiry };
    is visit($listener, as_client($brief, $_, 'brief')), 'refused', "$_: expired" for @VERSIONS;
};

subtest 'a session ends when reload_tls drops its authority' => sub {
    copy $root->{cert_file}, my $trusted = "$directory/trusted.pem" or die "copy: $!";
    my ($listener, $client) = (server(client_ca_file => $trusted), leaf($root, 'client'));
    is visit($listener, as_client($client, $_, 'lasting')), 'New', "$_: at first" for @VERSIONS;
    copy authority('other')->{cert_file}, $trusted or die "copy: $!";
    $listener->reload_tls;
    is visit($listener, as_client($client, $_, 'lasting')), 'refused', "$_: afterwards" for @VERSIONS;
};

subtest 'a client may offer only DHE' => sub {
    my (undef, $ciphers) = Local::Program->start(qw(openssl ciphers))->finish;
    plan skip_all => 'this OpenSSL has no DHE' if $ciphers !~ /:DHE-RSA-AES256-GCM-SHA384/;
    my %rsa = map { ("${_}_file" => "$directory/rsa-$_.pem") } qw(cert key);
    my @new = (
        qw(req -x509 -newkey rsa:2048 -nodes -subj /CN=rsa),
        -out    => $rsa{cert_file},
        -keyout => $rsa{key_file}
    );
    Local::Program->start('openssl', @new)->finish;
    is visit(server(%rsa), qw(-tls1_2 -cipher DHE-RSA-AES256-GCM-SHA384)), 'New', 'and is served';
};

done_testing;

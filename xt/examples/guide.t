use v5.36;

use Test::More;

use lib 't/lib';
use Local::Certificates qw(self_signed);
use Local::Manual       qw(programs_in);
use Local::Program;
use Local::Test qw(in_child);

use File::Copy qw(copy);
use File::Spec;
use File::Temp ();
use IO::Socket::INET;
use IO::Socket::SSL;

alarm 240;

# A step leaves this hash when it is run.
my %untested =
    map { $_->{heading} => $_->{source} }
    grep { !defined $_->{output} } programs_in('lib/Linux/Event/Guide.pod');

local @INC = map { File::Spec->rel2abs($_) } @INC;
my ($directory, $identity) = (File::Temp->newdir, self_signed('localhost'));
chdir $directory                         or die "$directory: $!";
copy($identity->{"${_}_file"}, "$_.pem") or die "copy: $!" for qw(cert key);

sub step ($heading) { return delete $untested{$heading} // die "the guide has no step '$heading'" }

sub start ($heading) {
    my $server = Local::Program->perl('-e', step($heading), 0);
    return ($server, IO::Socket::INET->new('127.0.0.1:' . $server->port) // die "connect: $@");
}

sub reply_to ($client, $request) {
    print {$client} $request;
    $client->shutdown(1);
    return join '', readline $client;
}

subtest 'the first server echoes, and ends a connection when its client does' => sub {
    my ($server, $client) = start('Echo');
    is reply_to($client, "one\ntwo"), "one\ntwo", 'the reply';
};

subtest 'the framed server numbers lines, and drops a client whose line is too long' => sub {
    my ($server, $client) = start('Messages');
    is reply_to($client, "one\r\ntwo\n" . 'x' x 1100 . "\n"), "1 one\n2 two\n", 'the reply';
    like $server->line, qr/\Adropped a client/, 'the report';

    is_deeply [in_child(step($_), $server->port)], [0, "1 apple\n2 pear\n"], $_
        for 'A client with callbacks', 'A client with await';
};

subtest 'the dialogue remembers a name' => sub {
    my ($server, $client) = start('A dialogue');
    is reply_to($client, "Ada\nhi\nbye\n"), "name?\nAda said hi\nAda said bye\n", 'the reply';
};

subtest 'the TLS server serves an open connection after TERM, and then exits' => sub {
    my ($server, $client) = start('TLS, and a graceful end');
    IO::Socket::SSL->start_SSL($client, SSL_ca_file => 'cert.pem', SSL_verifycn_name => 'localhost')
        or die $SSL_ERROR;

    kill TERM => $server->pid;
    is $server->line, "draining\n", 'it drains';
    print {$client} "one\n";
    is scalar readline $client, "ONE\n", 'the reply';
    $client->stop_SSL;
    is_deeply [$server->finish], [0, "done; cut off 0\n"], 'the end';
};

subtest 'the Service answers from a worker, and exits on TERM' => sub {
    my ($server, $client) = start('Every core');
    my $supervisor = $server->pid;
    like reply_to($client, "one\n"), qr/\Aworker (?!$supervisor )\d+ got one\n\z/, 'the reply';
    is_deeply [$server->stop], [0, ''], 'the end';
};

subtest 'the status page counts its own client' => sub {
    my ($server, $client) = start('A status page');
    like reply_to($client, "GET / HTTP/1.0\r\n\r\n"), qr/\AHTTP\S+ 200 .*\r\n\r\nconnections: 1\n\z/s,
        'the reply';
};

is_deeply [sort keys %untested], [], 'every step has been run';

chdir '/' or die "/: $!";
done_testing;

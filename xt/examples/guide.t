use v5.36;

use Test::More;

use lib 't/lib';
use Local::Certificates qw(self_signed);
use Local::Program;
use Local::Test qw(programs_in);

use File::Copy qw(copy);
use File::Spec;
use File::Temp ();
use IO::Socket::INET;
use IO::Socket::SSL;

alarm 120;

my ($echo, $messages, $defended, $secure) = programs_in('docs/guide.md');

local @INC = map { File::Spec->rel2abs($_) } @INC;
my ($directory, $identity) = (File::Temp->newdir, self_signed('localhost'));
chdir $directory                         or die "$directory: $!";
copy($identity->{"${_}_file"}, "$_.pem") or die "copy: $!" for qw(cert key);

sub start ($source) {
    my $server = Local::Program->perl('-e', $source);
    return ($server, IO::Socket::INET->new('127.0.0.1:' . $server->port) // die "connect: $@");
}

sub reply_to ($client, $request) {
    print {$client} $request;
    $client->shutdown(1);
    return join '', readline $client;
}

subtest 'the first step echoes, and ends when its client does' => sub {
    my ($server, $client) = start($echo);
    is reply_to($client, "one\ntwo"), "one\ntwo", 'the reply';
};

for my $source ($messages, $defended) {
    subtest 'the framed steps number lines, and drop a client whose line is too long' => sub {
        my ($server, $client) = start($source);
        is reply_to($client, "one\r\ntwo\n" . 'x' x 1100 . "\n"), "1 one\n2 two\n", 'the reply';
        like $server->line, qr/\Adropped a client/, 'the report';
    };
}

subtest 'the last step serves an open TLS connection after TERM, and then exits' => sub {
    my ($server, $client) = start($secure);
    IO::Socket::SSL->start_SSL($client, SSL_ca_file => 'cert.pem', SSL_verifycn_name => 'localhost')
        or die $SSL_ERROR;
    kill TERM => $server->pid;
    is $server->line, "draining\n", 'it drains';
    print {$client} "one\n";
    is scalar readline $client, "1 one\n", 'the reply';
    $client->stop_SSL;
    is_deeply [$server->finish], [0, "done; cut off 0\n"], 'the end';
};

chdir '/' or die "/: $!";
done_testing;

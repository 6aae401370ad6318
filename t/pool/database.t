use v5.36;
use lib 't/lib';

use File::Temp ();
use Linux::Event::IO::Sock::Listener;
use Linux::Event::Pool;
use Local::Certificates qw(has_openssl self_signed);
use Local::Test         qw(wait_for);
use Test::More;

plan skip_all => 'needs DBD::SQLite'         if !eval { require DBI; require DBD::SQLite };
plan skip_all => 'needs the openssl program' if !has_openssl;
alarm 280;
my $certificate = self_signed(server => 'subjectAltName=IP:127.0.0.1');

# A TLS server that records each line in a database. The line `crash` kills its worker inside a transaction.
my $directory = File::Temp->newdir;
my $loop      = Linux::Event::Loop->new;
my $connect =
    sub () { DBI->connect("dbi:SQLite:$directory/db", '', '', { RaiseError => 1, PrintError => 0 }) };
$connect->()->do('CREATE TABLE jobs (name TEXT UNIQUE)');

my $dbh;
my $pool = Linux::Event::Pool->new(
    loop     => $loop,
    workers  => 2,
    on_start => sub () { ($dbh = $connect->())->do('PRAGMA synchronous = OFF') },
    work     => sub ($name) {
        $dbh->begin_work if $name eq 'crash';
        $dbh->do('INSERT INTO jobs VALUES (?)', undef, $name);
        kill KILL => $$ if $name eq 'crash';
        return 'stored';
    },
);
my $listener = Linux::Event::IO::Sock::Listener->new(
    loop   => $loop,
    host   => '127.0.0.1',
    port   => 0,
    stream => {
        tls        => $certificate,
        framer     => 'Line',
        on_message => sub ($stream, $name) {
            $pool->call(
                [$name],
                sub ($error, $result = undef) {
                    $stream->send($result // (ref $error ? $error->type : $error =~ s/\n//gr));
                }
            );
        },
    },
);

my (%answers, $closed);

sub client (@names) {
    return Linux::Event::IO::Sock::Stream->connect(
        loop       => $loop,
        host       => '127.0.0.1',
        port       => $listener->port,
        tls        => { ca_file => $certificate->{cert_file} },
        framer     => 'Line',
        on_ready   => sub ($stream) { $stream->send(shift @names) },
        on_message => sub ($stream, $answer) {
            $answers{$answer}++;
            @names ? $stream->send(shift @names) : $stream->end;
        },
        on_close => sub ($) { $closed++ },
    );
}

client("a$_", 'crash', "b$_", "c$_") for 1 .. 10;
wait_for $loop, sub { ($closed // 0) == 10 };
is_deeply \%answers, { stored => 30, process => 10 }, 'workers are replaced inside a busy TLS server';
is $connect->()->selectrow_array('SELECT count(*) FROM jobs'), 30,
    'and what they left unfinished is rolled back';

%answers = ();
client('a1');
wait_for $loop, sub { $closed == 11 };
like join('', keys %answers), qr/UNIQUE constraint failed/, 'an exception of DBI reaches the caller';

done_testing;

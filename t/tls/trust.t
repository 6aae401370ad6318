use v5.36;
use lib 't/lib';

use File::Temp qw(tempdir);
use Linux::Event::IO::Sock::Listener;
use Local::Certificates qw(authority has_openssl leaf);
use Local::Loop         ();
use Local::Test         qw(refused wait_for);
use Test::More;

plan skip_all => 'needs the openssl program' if !has_openssl;

my $loop      = Linux::Event::Loop->new;
my $directory = tempdir(CLEANUP => 1);
my $root      = authority('root');
my $middle    = leaf($root,   'middle', extensions => 'basicConstraints=critical,CA:TRUE');
my $server    = leaf($middle, 'server', extensions => 'subjectAltName=IP:127.0.0.1');
my $client    = leaf($middle, 'client');
my @IDENTITY  = map { ("client_$_" => $client->{$_}) } keys %$client;

sub openssl (@arguments) {
    open my $output, '-|', 'openssl', @arguments or die "openssl: $!";
    my $text = join '', readline $output;
    close $output or die "openssl @arguments failed";
    return $text;
}

# What the client hears from a server that greets it: 'hello' or 'failed'.
sub outcome ($server_keys, %client_keys) {
    my $outcome;
    my @ends     = (loop => $loop, host => '127.0.0.1');
    my $listener = Linux::Event::IO::Sock::Listener->new(
        @ends,
        port      => 0,
        stream    => { tls => { %$server, %$server_keys }, on_data => sub (@) { }, on_error => sub (@) { } },
        on_accept => sub ($, $stream) { $stream->write('hello') },
    );
    my $stream = Linux::Event::IO::Sock::Stream->connect(
        @ends,
        port     => $listener->port,
        tls      => \%client_keys,
        on_data  => sub ($, $bytes) { $outcome = $bytes },
        on_error => sub (@) { $outcome = 'failed' },
    );
    wait_for $loop, sub { $outcome };
    $_->close for $stream, $listener;
    return $outcome;
}

sub trusted_form ($files, @settings) {
    state $count = 0;
    my $path = "$directory/trusted-" . ++$count;
    openssl(qw(x509 -trustout), @settings, -in => $files->{cert_file}, -out => $path);
    return $path;
}

sub pipe_of (@paths) {
    pipe my $reader, my $writer or die "pipe: $!";
    for my $path (@paths) {
        open my $file, '<', $path or die "$path: $!";
        print {$writer} readline $file;
    }
    close $writer or die "pipe: $!";
    return ('/dev/fd/' . fileno $reader, $reader);
}

subtest 'an intermediate is a trust anchor' => sub {
    is outcome({}, ca_file => $middle->{cert_file}), 'hello', 'in ca_file';
    is outcome({ client_ca_file => $middle->{cert_file} }, verify => 0, @IDENTITY), 'hello',
        'in client_ca_file';

    my $hashed = "$directory/not-utf8-\xe9";
    mkdir $hashed or die "$hashed: $!";
    my $hash = openssl(qw(x509 -noout -hash -in), $middle->{cert_file}) =~ s/\s+//r;
    symlink $middle->{cert_file}, "$hashed/$hash.0" or die "symlink: $!";
    is outcome({}, ca_path => $hashed), 'hello', 'in ca_path, whatever its name';

    my $sibling = leaf($root, 'sibling', extensions => 'basicConstraints=critical,CA:TRUE');
    is outcome({}, ca_file => $sibling->{cert_file}), 'failed', 'only for what it has signed';
};

subtest 'a TRUSTED CERTIFICATE is read with its settings' => sub {
    for my $case ([-addtrust => 'hello'], [-addreject => 'failed']) {
        my ($setting, $expected) = @$case;
        my $path = trusted_form($middle, $setting => 'clientAuth', $setting => 'serverAuth');
        is outcome({ client_ca_file => $path }, verify => 0, @IDENTITY), $expected,
            "client_ca_file, $setting";
        is outcome({}, ca_file => $path), $expected, "ca_file, $setting";
    }
};

subtest 'a file may be a pipe' => sub {
    my ($authorities, $kept)      = pipe_of($middle->{cert_file});
    my ($both,        $also_kept) = pipe_of($server->@{qw(cert_file key_file)});
    my %keys = (cert_file => $both, key_file => $both, client_ca_file => $authorities);
    is outcome(\%keys, ca_file => $authorities, @IDENTITY), 'hello', "connection $_" for 1, 2;
};

subtest 'ordinary Perl values' => sub {
    my $named = bless \(my $path = $middle->{cert_file}), 'Local::Path';

    package Local::Path {
        use overload '""' => sub ($self, @) { $$self };
    }
    is outcome({}, ca_file => $named, verify => 1 == 1), 'hello', 'a path that is an object';
    symlink $path, my $wide = "$directory/\x{263a}" or die "symlink: $!";
    is outcome({}, ca_file => $wide),  'hello', 'a path with wide characters';
    is outcome({}, verify  => 1 == 0), 'hello', "Perl's false";
    refused sub { outcome({}, verify => '') }, 'verify must be 0 or 1', 'but not an empty setting';
};

done_testing;

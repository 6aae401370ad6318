package Local::Certificates;

# Certificates for TLS tests, made at run time by the openssl program.

use v5.36;

use Exporter   qw(import);
use File::Temp qw(tempdir);
use POSIX      ();

our @EXPORT_OK = qw(authority has_openssl leaf self_signed);

my @NEW_KEY = qw(-newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes);

sub has_openssl () {
    return scalar grep { -x "$_/openssl" } split /:/, $ENV{PATH};
}

# Each of these returns a hash with cert_file and key_file.
sub authority ($name) { self_signed($name) }

sub self_signed ($name, @extensions) {
    my $files = _new_files();
    _openssl(
        qw(req -x509 -days 2), @NEW_KEY, _outputs($files),
        -subj => "/CN=$name",
        map { (-addext => $_) } @extensions
    );
    return $files;
}

# Without extensions it is a version 1 certificate, where OpenSSL still makes those.
sub leaf ($issuer, $name, %options) {
    my $files = _new_files();
    my ($request, $extensions) = map { "$files->{cert_file}.$_" } qw(csr ext);
    _openssl('req', @NEW_KEY, -keyout => $files->{key_file}, -out => $request, -subj => "/CN=$name");
    open my $file, '>', $extensions or die "$extensions: $!";
    print {$file} $options{extensions} // '';
    close $file or die "$extensions: $!";
    _openssl(
        qw(x509 -req -set_serial 1),
        -in    => $request,
        -days  => $options{days} // 2,
        -CA    => $issuer->{cert_file},
        -CAkey => $issuer->{key_file},
        -out   => $files->{cert_file},
        $options{extensions} ? (-extfile => $extensions) : (),
    );
    return $files;
}

sub _new_files () {
    state $directory = tempdir(CLEANUP => 1);
    state $count     = 0;
    $count++;
    return { map { ("${_}_file" => "$directory/$$-$count-$_.pem") } qw(cert key) };
}

sub _outputs ($files) { (-keyout => $files->{key_file}, -out => $files->{cert_file}) }

sub _openssl (@arguments) {
    local $? = 0;
    my $pid = open(my $output, '-|') // die "fork: $!";
    if (!$pid) {
        open STDERR, '>&', \*STDOUT or POSIX::_exit(126);
        exec 'openssl', @arguments or POSIX::_exit(127);
    }
    my @lines = readline $output;
    close $output or die "openssl @arguments failed:\n", @lines;
    return;
}

1;

package Local::Certificates;

# Certificates for TLS tests, made at run time by the openssl program.

use v5.36;

use Exporter   qw(import);
use File::Temp qw(tempdir);
use POSIX      ();

our @EXPORT_OK = qw(authority brief_leaf has_openssl leaf self_signed);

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

# It expires at the given second, which only `openssl ca` can set.
sub brief_leaf ($issuer, $name, $expiry) {
    my $files = leaf($issuer, $name);
    my $base  = $files->{cert_file};
    my %text  = (
        index  => '',
        serial => "01\n",
        config =>
            "[ca]\ndefault_ca=own\n[own]\ndatabase=$base.index\nserial=$base.serial\n[any]\nCN=supplied\n",
    );
    for my $suffix (keys %text) {
        open my $file, '>', "$base.$suffix" or die "$base.$suffix: $!";
        print {$file} $text{$suffix};
        close $file or die "$base.$suffix: $!";
    }
    _openssl(
        qw(ca -batch -notext -md sha256 -policy any),
        -config  => "$base.config",
        -outdir  => $base =~ s{/[^/]+\z}{}r,
        -cert    => $issuer->{cert_file},
        -keyfile => $issuer->{key_file},
        -enddate => POSIX::strftime('%y%m%d%H%M%SZ', gmtime $expiry),
        -in      => "$base.csr",
        -out     => $base,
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

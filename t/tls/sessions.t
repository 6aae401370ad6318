use v5.36;
use lib 't/lib';

use File::Copy qw(copy);
use Linux::Event::IO::Sock::Listener;
use Linux::Event::Test::Clock;
use Local::Certificates qw(authority has_openssl leaf self_signed);
use Local::Loop         qw(timer warnings_of);
use Local::Recorder;
use Local::Sockets qw(client_of error_is settle);
use Local::Test    qw(exception refused unix_pair wait_for);
use Test::More;

plan skip_all => 'needs the openssl program' if !has_openssl;

my $STREAM = 'Linux::Event::IO::Sock::Stream';
my $loop   = Linux::Event::Loop->new;
my $root   = authority('root');
my $SERVER =
    leaf($root, 'unused', extensions => 'subjectAltName=DNS:server.test,DNS:*.wild.test,IP:127.0.0.1');
my @TRUST = (ca_file => $root->{cert_file});
my %READY = (
    on_ready           => sub ($self) { $self->note('ready') },
    on_transport_ready => sub ($self) { $self->note('secure') }
);
my $LOGGER = Local::Recorder::subclass($STREAM, methods => \%READY);

sub server (%keys) {
    my $listener = Linux::Event::IO::Sock::Listener->new(
        loop      => $loop,
        host      => '127.0.0.1',
        port      => 0,
        stream    => { class => $LOGGER, tls => { %$SERVER, %keys } },
        on_accept => sub ($self, $stream) { $self->data($stream) },
    );
    return $listener;
}

# Connects and sends a word. Returns both ends, once the word has arrived or both have closed.
sub dial ($listener, %keys) {
    my $class = delete $keys{class};
    $listener->data(undef);
    my $client = ($class // $LOGGER)
        ->connect(loop => $loop, host => '127.0.0.1', port => $listener->port, $class ? () : (tls => \%keys));
    $client->write('secret');
    wait_for $loop,
        sub { my $end = $listener->data; $end && ($end->input || $end->is_closed && $client->is_closed) };
    return ($client, $listener->data);
}

sub is_accepted ($name, @dial) {
    local $Test::Builder::Level = $Test::Builder::Level + 1;
    return is + (dial(@dial))[1]->input, 'secret', $name;
}

sub is_rejected ($reason, @dial) {
    local $Test::Builder::Level = $Test::Builder::Level + 1;
    my ($client, $accepted) = dial(@dial);
    like $client->last_error->message, qr/certificate verify failed.*$reason/i, $reason;
    return is_deeply [$accepted->input, $client->tls_stats->{bytes_written}], ['', 0], 'and no byte left';
}

subtest 'a whole conversation' => sub {
    my ($client, $accepted) =
        dial(server(alpn => [qw(h2 x)]), @TRUST, server_name => 'server.test', alpn => [qw(x h2)]);
    $client->end;
    wait_for $loop, sub { $accepted->is_read_eof };
    $accepted->end('reply');
    wait_for $loop, sub { $client->is_closed };
    is $client->events,   'secure ready data(reply) eof close',  'the client';
    is $accepted->events, 'secure ready data(secret) eof close', 'the server';
    is_deeply [map { $accepted->$_ } qw(selected_alpn tls_protocol tls_server_name peer_certificate)],
        ['h2', 'TLSv1.3', 'server.test', undef], 'what was agreed, after the close';
    is_deeply [
        $client->tls_stats->@{qw(handshake_successes bytes_read bytes_written clean_eof_count error_count)}
    ], [1, 5, 6, 1, 0], 'counters';
    my $certificate = $client->peer_certificate;
    is_deeply [$certificate->@{qw(subject issuer)}], ['CN=unused', 'CN=root'], 'the certificate';
    like "$certificate->{sha256} $certificate->{pem}", qr/\A[0-9a-f]{64} -----BEGIN CERT/,
        'its digest and text';
    cmp_ok abs($certificate->{not_after} - time - 2 * 86400), '<', 3600, 'and its end';
    is + (dial(server(alpn => ['a']), @TRUST, alpn => ['b']))[0]->selected_alpn, undef,
        'no protocol in common is no failure';
};

subtest 'verification' => sub {
    my $listener = server;
    is_accepted "the name $_", $listener, @TRUST, server_name => $_
        for qw(SERVER.test a.wild.test [127.0.0.1]);
    is_accepted 'the host of connect', $listener, @TRUST;
    is_rejected 'mismatch', $listener, @TRUST, server_name => $_
        for qw(other.test a.b.wild.test unused 127.0.0.2);
    is_rejected 'issuer', $listener, server_name => 'server.test';
    is_accepted 'a listed certificate, without its issuer', $listener, ca_file => $SERVER->{cert_file};
    is_rejected 'expired', server(leaf($root, 'old.test', days => -1)->%*), @TRUST, server_name => 'old.test';
    is_accepted 'anything, with verify => 0', $listener,
        verify      => 0,
        server_name => 'other.test',
        ca_file     => '/absent';
    is_accepted 'a common name', server(leaf($root, 'v1.test')->%*), @TRUST, server_name => 'v1.test';
    my $own = self_signed('own.test');
    is_accepted 'a listed self-signed certificate', server(%$own),
        ca_file     => $own->{cert_file},
        server_name => 'own.test';
    local $ENV{SSL_CERT_FILE} = $root->{cert_file};
    is_accepted 'SSL_CERT_FILE', $listener;
};

subtest 'certificates by name, and reloading' => sub {
    my %named    = map { $_ => self_signed($_) } qw(one.test *.two.test);
    my $listener = server(sni => \%named);
    my $subject =
        sub ($name) { (dial($listener, verify => 0, server_name => $name))[0]->peer_certificate->{subject} };
    is_deeply [map { $subject->($_) } qw(ONE.test a.two.test a.b.two.test)],
        [qw(CN=one.test CN=*.two.test CN=unused)], 'by SNI';

    my $renewed = self_signed('renewed');
    copy $renewed->{cert_file}, $named{'one.test'}{cert_file} or die "copy: $!";
    ok exception(sub { $listener->reload_tls }), 'a mismatched pair is refused';
    is $subject->('one.test'), 'CN=one.test', 'and the old one stays';
    copy $renewed->{key_file}, $named{'one.test'}{key_file} or die "copy: $!";
    $listener->reload_tls;
    is $subject->('one.test'), 'CN=renewed', 'a whole one takes effect';
};

subtest 'mutual TLS' => sub {
    my %identity = (known => leaf($root, 'alice'), stranger => self_signed('mallory'));
    for my $case (
        [require  => known    => 1],
        [require  => none     => 0],
        [optional => none     => 1],
        [optional => stranger => 0]
        )
    {
        my ($mode, $who, $is_let_in) = @$case;
        my @files = map { ("client_$_" => $identity{$who}{$_}) } keys %{ $identity{$who} // {} };
        my (undef, $accepted) =
            dial(server(client_ca_file => $root->{cert_file}, verify_client => $mode), @TRUST, @files);
        is $accepted->events, $is_let_in ? 'secure ready data(secret)' : 'error(tls/handshake) close',
            "$mode, $who";
        is $accepted->peer_certificate->{subject}, 'CN=alice', 'who it is' if $who eq 'known';
    }
};

subtest 'a bad peer ends only its own Stream' => sub {
    my $clock    = Linux::Event::Test::Clock->new;
    my $listener = server(handshake_timeout => 3);
    my %conduct  = (
        garbage => [sub ($socket) { syswrite $socket, "GET / HTTP/1.0\r\n\r\n" }, qr/./],
        leaving => [sub ($socket) { close $socket },                              qr/./],
        silence => [sub ($socket) { $clock->advance(3) }, qr/\ATLS handshake timed out\z/],
    );
    for my $name (sort keys %conduct) {
        $listener->data(undef);
        my $socket = client_of($listener);
        wait_for $loop, sub { $listener->data };
        $conduct{$name}[0]->($socket);
        wait_for $loop, sub { $listener->data->is_closed };
        error_is $listener->data->last_error, 'tls/handshake', errno => undef, message => $conduct{$name}[1];
    }
    my ($client, $accepted) = dial($listener, @TRUST);
    settle $loop;
    $client->close;
    wait_for $loop, sub { $accepted->is_closed };
    error_is $accepted->last_error, 'tls/read', message => 'TLS peer closed without close_notify';
};

subtest 'plaintext that is held in user space follows a pause, with no new input' => sub {
    my ($client, $accepted) = dial(server, @TRUST);
    my $slow = Local::Recorder::subclass(
        $STREAM,
        tuning  => { read_size => 1024 },
        methods => {
            on_data => sub ($self, $bytes) {
                $self->{input} .= $bytes;
                $self->pause_read;
                timer($loop, sub ($) { $self->resume_read });
            },
        }
    );
    $client->transition_to($slow);
    $accepted->write('x' x 10_000);
    ok wait_for($loop, sub { length $client->input == 10_000 }), 'all of one record';
};

subtest 'start_tls' => sub {
    my $lines = Local::Recorder::subclass($STREAM, framer => ['Line'], methods => \%READY);
    for my $injected ('', "injected\n") {
        my ($near, $far) = unix_pair();
        my $upgrade = sub ($self, $line) {
            $self->on_message($line);
            if ($line eq 'STARTTLS') { $self->send('OK'); $self->start_tls(role => 'server', %$SERVER) }
            $self->start_tls(role => 'client', @TRUST, server_name => 'server.test')->send('secret')
                if $line eq 'OK';
        };
        my ($server, $client) = map { $lines->new(loop => $loop, fh => $_, on_message => $upgrade) } $near,
            $far;
        $client->write("STARTTLS\n$injected");
        wait_for $loop, sub { $server->count('message') == 2 || $server->is_closed };
        is $server->events,
            'message(STARTTLS) ' . ($injected ? 'error(tls/handshake) close' : 'secure message(secret)'),
            $injected
            ? 'plaintext behind the command is never delivered'
            : 'the reply leaves in the clear, and TLS follows';
    }
    my ($socket, $peer) = unix_pair();
    my $plain = $LOGGER->new(fh => $socket);
    refused sub { $plain->start_tls(role => 'client') }, 'missing server_name';
    refused sub { $plain->start_tls(role => 'both') },   'role must be client or server';
    is_deeply [map { $plain->$_ } qw(transport tls_stats transport_name)], [undef, undef, 'plain'],
        'it stays plain';
};

sub declaring (@keys) {
    my $class = Local::Recorder::subclass($LOGGER);
    eval "package $class; Linux::Event::TLS->import(\@keys); 1" or die $@;  ## no critic (ProhibitStringyEval)
    return $class;
}

subtest 'a class declaration, and transport objects' => sub {
    my $class = declaring(@TRUST, %$SERVER, server_name => 'server.test');
    is_accepted 'connect is a client', server, class => Local::Recorder::subclass($class);
    my ($near, $far) = unix_pair();
    my @ends = (
        $class->new(loop => $loop, fh => $near, tls_role => 'server'),
        $class->new(loop => $loop, fh => $far,  tls_role => 'client')
    );
    wait_for $loop, sub { $ends[0]->count('ready') };
    is $ends[1]->events, 'secure ready', 'an adopted socket gets on_ready';
    refused sub { $ends[0]->detach },      'cannot detach a non-plain transport';
    refused sub { $ends[0]->close_read },  'unavailable for TLS';
    refused sub { $ends[0]->close_write }, 'use end()';
    refused sub { $loop->fork },           'non-plain transport';

    my ($socket, $peer) = unix_pair();
    refused sub { $class->new(fh => $socket) },                        'requires tls_role';
    refused sub { $LOGGER->new(fh => $socket, tls_role => 'client') }, 'tls_role requires';
    refused sub { declaring()->new(fh => $socket, tls_role => 'server') },
        'does not declare cert_file and key_file';
    refused sub { declaring()->connect(unix => 'x') }, 'requires server_name';
    refused sub { $LOGGER->new(fh => $socket, transport => {}) },                  'transport must';
    refused sub { $LOGGER->new(fh => $socket, transport => $ends[0]->transport) }, 'already bound';
    my $reuser = $LOGGER->connect(
        loop      => $loop,
        host      => '127.0.0.1',
        port      => server->port,
        transport => $ends[1]->transport
    );
    wait_for $loop, sub { $reuser->is_closed };
    error_is $reuser->last_error, 'connect/attach', message => qr/already bound/;

    refused sub {
        Linux::Event::IO::Sock::Listener->new(host => '127.0.0.1', port => 0, stream => { class => $class });
    }, 'the recipe has no tls key';
};

subtest 'bad keys are refused' => sub {
    my $TLS = 'Linux::Event::TLS';
    refused sub { $TLS->client(server_name => 'a', $_->@[1, 2]) },
        $_->[0]
        for (
        ['must not be empty',                   server_name => '[]'],
        ['verify must be 0 or 1',               verify      => 2],
        ['alpn must be an array reference',     alpn        => 'h2'],
        ['ALPN protocol must be a byte string', alpn        => ['']],
        ['65535',                               alpn        => [('x' x 255) x 257]],
        ['No such file or directory',           ca_file     => '/absent'],
        ['without NUL bytes',                   ca_file     => "a\0"],
        ['unknown options: cert_file',          cert_file   => 'x'],
        );
    refused sub { $TLS->server(cert_file => 'x') },        'missing key_file';
    refused sub { server(key_file => undef) },             'requires cert_file and key_file';
    refused sub { server(key_file => $root->{key_file}) }, qr/key/;
    refused sub { declaring(cert_file => 'x') },           'requires cert_file and key_file together';
    refused sub { declaring('odd') },                      'key/value pairs';
    refused sub { package Other; $TLS->import },           'before declaring TLS';
};

subtest 'ca_path is one directory' => sub {
    refused sub { Linux::Event::TLS->client(server_name => 'a', ca_path => '/one:/two') },
        'must not contain a colon';
};

subtest 'a class with a constructor of its own is served alike' => sub {
    my $new = sub ($class, @options) {
        my $self = $class->${ \$STREAM->can('new') }(@options);
        $self->note('new');
        $self;
    };
    my $listener = Linux::Event::IO::Sock::Listener->new(
        loop   => $loop,
        host   => '127.0.0.1',
        port   => 0,
        stream => {
            class => Local::Recorder::subclass($STREAM, methods => { %READY, new => $new }),
            tls   => $SERVER
        },
        on_accept => sub ($self, $stream) { $self->data($stream) },
    );
    my ($usual, $own) = map { (dial($_, @TRUST))[1] } server(), $listener;
    is $own->events,       'new ' . $usual->events, 'the same callbacks';
    is $own->tls_protocol, $usual->tls_protocol,    'and protocol';
};

done_testing;

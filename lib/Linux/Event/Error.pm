package Linux::Event::Error;

use v5.36;

use overload '""' => 'as_string', fallback => 1;

use Scalar::Util ();

our $VERSION = '0.300';

my @FIELDS = qw(
    type operation message errno fatal option host port path family attempts resolver_message
    pending_bytes pending_datagrams limit datagram_size timeout deadline status
);

sub new ($class, %fields) {

    # `errno => $!` would otherwise print as text where the number belongs.
    $fields{errno} += 0 if Scalar::Util::isdual($fields{errno});
    return bless { %fields{ grep { defined $fields{$_} } @FIELDS } }, $class;
}

# Native code blesses hashes without calling `new`, so the defaults are applied here.
sub type    ($self) { $self->{type}    // 'event' }
sub message ($self) { $self->{message} // 'Linux::Event error' }
sub fatal   ($self) { $self->{fatal} ? 1 : 0 }

sub operation         ($self) { $self->{operation} }
sub errno             ($self) { $self->{errno} }
sub option            ($self) { $self->{option} }
sub host              ($self) { $self->{host} }
sub port              ($self) { $self->{port} }
sub path              ($self) { $self->{path} }
sub family            ($self) { $self->{family} }
sub attempts          ($self) { $self->{attempts} }
sub resolver_message  ($self) { $self->{resolver_message} }
sub pending_bytes     ($self) { $self->{pending_bytes} }
sub pending_datagrams ($self) { $self->{pending_datagrams} }
sub limit             ($self) { $self->{limit} }
sub datagram_size     ($self) { $self->{datagram_size} }
sub timeout           ($self) { $self->{timeout} }
sub deadline          ($self) { $self->{deadline} }
sub status            ($self) { $self->{status} }

sub as_string ($self, @) {
    my ($operation, $errno) = ($self->operation, $self->errno);
    my $prefix = defined $operation ? "$operation: "    : '';
    my $suffix = defined $errno     ? " (errno=$errno)" : '';
    return $prefix . $self->message . $suffix . _subject($self) . ($self->{thrown_at} // '');
}

# The address or path, unless the message has it already or is the program's own exception.
sub _subject ($self) {
    return '' if $self->type eq 'callback';
    my ($host, $port, $subject) = ($self->host, $self->port, $self->path // $self->{address});
    $subject //=
          !defined $port           ? $host
        : !defined $host           ? "port $port"
        : $host =~ /\A[^[].*:|\A:/ ? "[$host]:$port"
        :                            "$host:$port";

    # An abstract Unix name is shown as ss(8) shows it.
    $subject =~ tr/\0/@/ if defined $subject;
    return length $subject && $self->message !~ /(?<![^\s'"])\Q$subject\E(?![^\s'":])/ ? " for $subject" : '';
}

1;

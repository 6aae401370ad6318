package Linux::Event::_Operation::Group;

# The Futures of one Loop. They share one weak reference to it, and are cancelled when it is freed.

use v5.36;

use Scalar::Util ();

use Linux::Event::_Core::Native ();

our $VERSION = '0.300';

sub of ($class, $loop) {
    my $end = Linux::Event::_Core::Native::private_hash($loop)->{futures} //= do {
        my $self = bless { loop => $loop, futures => {}, added => 0 }, $class;
        Scalar::Util::weaken($self->{loop});
        bless \$self, "${class}::End";
    };
    return $$end;
}

sub loop ($self) { $self->{loop} }

sub add ($self, $future) {
    Scalar::Util::weaken($self->{futures}{ ++$self->{added} } = $future);
    return $self->{added};
}

sub remove ($self, $place) { delete $self->{futures}{$place} }

sub is_cancelling ($self) { $self->{is_cancelling} }

# No async sub resumes. Newest first, so that a sequence or a convergent Future is cancelled before its parts, and does not fail.
sub cancel_all ($self) {
    local $self->{is_cancelling} = 1;
    my @futures = grep { $_ } $self->{futures}->@{ sort { $b <=> $a } keys $self->{futures}->%* };
    $_->_stop_async for @futures;
    $_->cancel      for @futures;
    return;
}

# The Loop alone holds this.
sub Linux::Event::_Operation::Group::End::DESTROY ($end) {
    local ($@, $!, $?) = ('', 0, 0);
    return ${^GLOBAL_PHASE} ne 'DESTRUCT' && $$end->cancel_all;
}

sub CLONE_SKIP (@)                                       { 1 }
sub Linux::Event::_Operation::Group::End::CLONE_SKIP (@) { 1 }

1;

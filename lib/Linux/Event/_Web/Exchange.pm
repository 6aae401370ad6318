package Linux::Event::_Web::Exchange;

# One request whose response XS could not send by itself: it comes later or in pieces, switches
# protocols, or is wrong. The connection holds the exchange until the response is over.

use v5.36;

use Scalar::Util qw(blessed looks_like_number reftype weaken);
use overload     ();

use Linux::Event::_Core::Native  qw(call callbacks private_get private_hash set_callbacks table);
use Linux::Event::_Core::Refusal qw(refuse);
use Linux::Event::_Web::Body     ();
use Linux::Event::Web::Writer    ();

our $VERSION = '0.300';

our $STREAMED = -1;

my $LISTENING       = table(undef, on_drain => _forward('on_drain'), on_close => _forward('on_close'));
my @LISTENING_SLOTS = grep { $LISTENING->[$_] } keys @$LISTENING;

# XS calls one of these three when the application has returned.
sub after_return ($context, $connection, $env, $response) {
    my $self = _new($context, $connection, $env);
    return $self->attempt(\&_take, $response);
}

sub after_exception ($context, $connection, $env, $exception) {
    return _new($context, $connection, $env)->fail("the application died: $exception");
}

sub after_response ($context, $connection, $env) {
    return _clean_up($context, $connection, $env);
}

# Its references to the connection and the Loop are weak, since they hold it.
sub _new ($context, $connection, $env) {
    my $self = bless { context => $context, connection => $connection, env => $env, pid => $$ }, __PACKAGE__;
    $self->{loop} = call($connection, 'resource.last_loop');
    weaken $_
        for grep { ref } $self->@{qw(connection loop)}, $env->@{qw(linux_event.loop linux_event.connection)};
    my $private = private_hash($connection);
    $private->{exchange} = $self;
    _listen($connection) if !$private->{is_listening}++;
    return $self;
}

# Other connections run no Perl code as they drain and close.
sub _listen ($connection) {
    my $quiet = callbacks($connection) // return;
    my @table = @$quiet;
    @table[@LISTENING_SLOTS] = $LISTENING->@[@LISTENING_SLOTS];
    return set_callbacks($connection, \@table);
}

sub _forward ($event) {
    return sub ($connection) {
        my $self = private_get($connection, 'exchange') // return;
        $_->$event for $self->{source} // ();
    };
}

# The connection, while a response can still reach the client.
sub connection ($self) {
    my $connection = $self->{connection};
    return $connection && !$self->{is_over} && call($connection, 'stream.is_writable') ? $connection : undef;
}

sub loop ($self) { $self->{loop} }

# Runs a step that may die. Returns its result, or else fails the request.
sub attempt ($self, $step, @arguments) {
    local $@ = undef;
    my $result;
    return $result if eval { $result = $self->$step(@arguments); 1 };
    $self->fail("$@" =~ s/\A\w+\(\): (.*) at .+? line \d+\.\n\z/invalid response: $1/sr);
    return undef;
}

sub _take ($self, $response) {
    return $self->_await($response, \&_take_result) if _is_awaitable($response);
    return $self->_delay($response)
        if (reftype($response) // '') eq 'CODE' || (blessed $response && overload::Method($response, '&{}'));
    return $self->_respond($response, 0);
}

sub _is_awaitable ($value) { blessed $value && $value->can('AWAIT_ON_READY') }

# The callback keeps the awaitable, whose work goes on even if the client leaves. So a drain waits for it.
sub _await ($self, $awaitable, $step) {
    return $self->attempt($step, $awaitable) if $awaitable->AWAIT_IS_READY;
    my $release = $self->{context}{tasks}->hold;
    return $awaitable->AWAIT_ON_READY(sub (@) {
        my $ready = $awaitable;
        undef $awaitable;
        $self->attempt($step, $ready);
        $release->();
    });
}

sub _take_result ($self, $awaitable) {
    my $response = eval { [scalar $awaitable->AWAIT_GET] } // die "the application died: $@\n";
    return $self->_take(@$response);
}

sub _delay ($self, $start) {
    my $claim     = bless [$self], __PACKAGE__ . '::Claim';
    my $responder = sub ($response = undef, @) {
        my $exchange = pop @$claim // refuse('the responder has been called already');
        my $writer   = $exchange->attempt(\&_respond, $response, 1);
        return $writer if ref $response eq 'ARRAY' && @$response == 2 && $writer;
        return ref $response eq 'ARRAY' && @$response == 2 ? Linux::Event::Web::Writer->_new($exchange) : ();
    };

    # A writer that the exception frees must not be blamed in its place.
    $self->{is_starting} = 1;
    my $result;
    eval { $result = $start->($responder); 1 } or return $self->fail("the application died: $@");
    return $self->_await($result, \&_after_async_start) if _is_awaitable($result);
    undef $result;
    return $self->_after_start;
}

sub _after_start ($self) {
    $self->{is_starting} = 0;
    $self->abandon($_) for delete $self->{dropped} // ();
    return;
}

# A client that leaves fails the writer's `drained`, which is no fault of the application.
sub _after_async_start ($self, $awaitable) {
    return $self->_after_start if $awaitable->AWAIT_IS_CANCELLED || eval { $awaitable->AWAIT_GET; 1 };
    my $failure   = $@;
    my $is_closed = $failure isa Linux::Event::Error && $failure->type eq 'closed';
    return $self->_end if $is_closed && $failure->operation eq 'drained' && !$self->connection;
    return $self->fail("the application died: $failure");
}

# In global destruction the exchange may have gone first.
sub Linux::Event::_Web::Exchange::Claim::DESTROY ($claim) { $_ && $_->abandon('responder') for @$claim }
sub Linux::Event::_Web::Exchange::Claim::CLONE_SKIP (@)   { 1 }

sub _respond ($self, $response, $may_stream) {
    die "invalid response: it must be an array of status, fields and body\n"
        if (reftype($response) // '') ne 'ARRAY' || !(@$response == 3 || ($may_stream && @$response == 2));
    my ($status, $fields, $body) = @$response;
    die "invalid response: the fields must be an array\n" if (reftype($fields) // '') ne 'ARRAY';
    $self->{status} = looks_like_number($status) ? 0 + $status : 0;
    $self->{fields} = _strings($fields, 'a field');

    if (@$response == 2) {
        $self->start([], $STREAMED);
        return Linux::Event::Web::Writer->_new($self);
    }
    if ((reftype($body) // '') eq 'ARRAY' && !(blessed $body && $body->can('getline'))) {
        $self->start(_strings($body, 'a piece of the body'), 0);
        return $self->finish;
    }
    return Linux::Event::_Web::Body::send($self, $body);
}

sub _strings ($list, $what) {
    return [map { defined ? "$_" : die "invalid response: $what is undef\n" } @$list];
}

# Sends the head. Says whether the client is to get a body.
sub start ($self, $pieces, $rest) {
    my $connection = $self->connection // return 0;
    return $connection->_respond($self->@{qw(status fields)}, $pieces, $rest);
}

sub finish ($self) {
    if (my $connection = $self->connection) {
        call($connection, 'http.finish');
        $self->_switch($connection) if $self->{status} == 101;
    }
    return $self->_end;
}

sub _switch ($self, $connection) {
    my $upgrade = delete private_hash($connection)->{upgrade};
    return if $upgrade && $upgrade->($connection, $self->{fields});
    return call($connection, 'http.is_lent') ? $connection->close : call($connection, 'http.fail');
}

sub fail ($self, $reason) {
    $self->report($reason);
    call($_, 'http.fail') for $self->connection // ();
    return $self->_end;
}

# The application has let go of what it would have answered with. If it has taken psgix.io, the
# connection is its own.
sub abandon ($self, $what) {
    return if $self->{is_over} || $self->{pid} != $$ || ${^GLOBAL_PHASE} eq 'DESTRUCT';
    local ($@, $!, $?) = ('', 0, 0);
    my $connection = $self->connection;
    if ($connection && call($connection, 'http.is_lent')) {
        $connection->close;
        return $self->_end;
    }
    return $self->{dropped} = $what if $self->{is_starting};
    return $connection ? $self->fail("the application dropped its $what") : $self->_end;
}

sub report ($self, $reason) { _report($self->{env}, $reason) }

sub _end ($self) {
    return if $self->{is_over}++;
    my ($context, $connection, $env) = $self->@{qw(context connection env)};
    delete private_hash($connection)->{exchange} if $connection;
    $_->on_end for delete $self->{source} // ();
    return _clean_up($context, $connection, $env);
}

# A handler may add another, or commit harakiri.
sub _clean_up ($context, $connection, $env) {
    local $@ = undef;
    my $handlers = $env->{'psgix.cleanup.handlers'};
    if (ref $handlers eq 'ARRAY' && @$handlers) {
        call($connection, 'http.flush') if $connection;
        while (@$handlers) {
            eval { shift(@$handlers)->($env); 1 } or _report($env, "a cleanup handler died: $@");
        }
    }
    $context->{on_harakiri}->($context->{server}) if $env->{'psgix.harakiri.commit'} && $context->{server};
    return;
}

sub _report ($env, $reason) {
    local ($@, $!, $\) = ('', 0, undef);
    my $request = join(' ', map { $_ // '' } $env->@{qw(REQUEST_METHOD REQUEST_URI)}) =~ s/[^ -~]/?/gr;
    my $line    = "$request: " . ($reason =~ s/\n*\z/\n/r);
    eval { $env->{'psgi.errors'}->print($line); 1 } or warn $line;
    return;
}

sub CLONE_SKIP (@) { 1 }

1;

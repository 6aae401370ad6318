package Linux::Event::_Options::Spawn;

# The options of Process->spawn, and what a class may say about them.

use v5.36;

use POSIX ();

use Linux::Event::_Core::Handles qw(descriptor_of);
use Linux::Event::_Core::Options
    qw(boolean check class_options hash_reference integer is_digits optional seconds system_bytes);
use Linux::Event::_Core::Refusal qw(refuse);

our $VERSION = '0.200';

my %TUNING = (
    (map { $_ => integer(1) } qw(read_size max_reads_per_tick max_line)),
    (map { $_ => integer(0) } qw(stdin_high_watermark stdin_low_watermark max_pending_stdin)),
);
my %DEFAULTS = (
    read_size            => 65536,
    max_reads_per_tick   => 64,
    max_line             => 1048576,
    stdin_high_watermark => 1048576,
    stdin_low_watermark  => 262144,
    max_pending_stdin    => 0,
    kill_after           => 5,
    output_grace         => 1,
    (map { $_ => 'inherit' } qw(stdin stdout stderr)),
);

my %WINDOW = map { $_ => integer(1, 65535) } qw(rows columns);

sub rules () {
    return (
        %TUNING,
        command       => \&_command,
        cwd           => optional(\&_directory),
        env           => optional(\&_environment),
        handles       => optional(\&_handles),
        pty           => optional(\&window),
        process_group => \&boolean,
        timeout       => optional(\&seconds),
        kill_after    => \&seconds,
        output_grace  => \&seconds,
        (map { $_ => \&_stdio } qw(stdin stdout stderr)),
    );
}

# Checked options, laid over the class's values and the defaults.
sub merged ($class, $options) {
    state %of_class;
    my %merged = (($of_class{$class} //= _class_values($class))->%*, %$options);
    $merged{command} //= _command(command => undef);
    $merged{timeout} ||= undef;
    if ($merged{pty}) {
        refuse("pty cannot be combined with $_") for grep { exists $options->{$_} } qw(stdin stdout);
        @merged{qw(stdin stdout stderr)} = (qw(pty pty), $options->{stderr} // 'stdout');
    }
    my $is_given = grep { exists $options->{"stdin_${_}_watermark"} } qw(high low);
    _check_watermarks(\%merged, $is_given ? undef : $class);
    return \%merged;
}

sub window ($name, $size) {
    return { rows => 24, columns => 80, check(\%WINDOW, hash_reference($name, $size), "$name has ")->%* };
}

# These refusals begin with the name of the class.
sub _class_values ($class) {
    local $@ = undef;
    my $values =
        eval { +{ %DEFAULTS, class_options($class, process_options => \%TUNING)->%* } };
    return $values // die ref $@
        ? $@
        : $@ =~ s/\A\w+\(\): (?:\Q$class\E process_options\(\) )?/$class process_options(): /r;
}

sub _check_watermarks ($values, $class_to_blame) {
    return if $values->{stdin_low_watermark} <= $values->{stdin_high_watermark};
    my $reason = 'stdin_low_watermark must be <= stdin_high_watermark';
    refuse($reason) if !$class_to_blame;
    die Linux::Event::_Core::Refusal::message("$class_to_blame process_options(): $reason", undef, 1);
}

sub _command ($name, $command) {
    refuse("$name must be a nonempty array reference") if ref $command ne 'ARRAY' || !@$command;
    my @words = @$command;
    for my $word (@words) {
        $word = system_bytes($word) // refuse("every $name argument must be a defined scalar");
        refuse("$name arguments cannot contain NUL") if $word =~ /\0/;
    }
    return length $words[0] ? \@words : refuse('executable must be a non-empty string');
}

sub _directory ($name, $path) {
    $path = system_bytes($path);
    refuse("$name must be a non-empty path without NUL bytes") if !length $path || $path =~ /\0/;
    return $path;
}

sub _environment ($name, $environment) {
    refuse("$name must be a hash reference") if ref $environment ne 'HASH';
    my @entries;
    for my $key (sort keys %$environment) {
        my $value = system_bytes($environment->{$key});
        refuse('environment names must be nonempty, without = or NUL') if $key !~ /\A[^=\0]+\z/;
        refuse('environment values must be defined scalars without NUL')
            if !defined $value || $value =~ /\0/;
        push @entries, system_bytes($key) . "=$value";
    }
    return \@entries;
}

sub _handles ($name, $given) {
    my %handles = hash_reference($name, $given)->%*;
    my $highest = POSIX::sysconf(POSIX::_SC_OPEN_MAX) - 1;
    for my $number (sort keys %handles) {
        refuse(
            "the keys of $name must be numbers from 3 to $highest; below that, use stdin, stdout and stderr")
            if !is_digits($number) || $number =~ /\A0/ || $number < 3 || $number > $highest;
        refuse("the value of $name for $number must be a filehandle")
            if !ref $handles{$number} || !defined descriptor_of($handles{$number});
    }
    return \%handles;
}

sub _stdio ($name, $value) {
    my $words = $name eq 'stderr' ? qr/\A(?:inherit|pipe|null|stdout)\z/ : qr/\A(?:inherit|pipe|null)\z/;
    return $value if ref $value ? defined descriptor_of($value) : ($value // '') =~ $words;
    refuse("$name must be inherit, pipe, null, or a filehandle");
}

1;

package Local::Files;

# What the tests of File share. They use the callback form, which needs no Future.

use v5.36;

use Exporter    qw(import);
use Local::Test qw(wait_for);

our @EXPORT_OK = qw(error_of names_in outcome result_of slurp spew);

# The Error and the result of one operation of a File or a Loop.
sub outcome ($object, $method, @arguments) {
    my $outcome;
    $object->$method(@arguments, sub (@all) { $outcome = \@all });
    wait_for $object->can('loop') ? $object->loop : $object, sub { $outcome };
    return @$outcome;
}

sub result_of (@call) {
    my ($error, @result) = outcome(@call);
    die $error if $error;
    return wantarray ? @result : $result[0];
}

sub error_of (@call) { (outcome(@call))[0] }

sub slurp ($path) {
    open my $file, '<:raw', $path or die "$path: $!";
    local $/ = undef;
    return scalar readline $file;
}

sub spew ($path, $bytes) {
    open my $file, '>:raw', $path or die "$path: $!";
    print {$file} $bytes;
    close $file or die "$path: $!";
    return $path;
}

sub names_in ($path) {
    opendir my $folder, $path or die "$path: $!";
    return [sort grep { !/\A\.\.?\z/ } readdir $folder];
}

1;

use v5.36;

use Test::More;

use lib 't/lib';
use Local::Manual qw(programs_in);
use Local::Program;
use Local::Test qw(in_child);

use File::Temp ();
use HTTP::Tiny;

alarm 120;

subtest 'the client gets its three answers from the server' => sub {
    my @programs = map { $_->{source} } programs_in('README.pod');
    is scalar @programs, 2, 'there are no other programs';

    my $server = Local::Program->perl('-e', $programs[0], 0);
    is_deeply [in_child($programs[1], $server->port)], [0, "ONE\nTWO\nTHREE\n"], 'the output';
};

subtest 'the plackup command serves an application' => sub {
    open my $readme, '<', 'README.pod' or die "README.pod: $!";
    my @options = map { /\A +plackup (.*) app\.psgi$/ ? split ' ', $1 : () } readline $readme;
    close $readme;

    my $app = File::Temp->new(SUFFIX => '.psgi');
    print {$app} 'sub { [200, [], [$_[0]{"linux_event.loop"} ? "ours" : "another"]] }';
    close $app or die "$app: $!";

    my $server = Local::Program->perl('-S', 'plackup', @options, '--listen', '127.0.0.1:0', "$app");
    my $banner = $server->line;
    my ($url)  = $banner =~ m{(http://127\.0\.0\.1:\d+/)} or die "the server did not start: $banner";
    is(HTTP::Tiny->new(no_proxy => ['127.0.0.1'])->get($url)->{content}, 'ours', 'the answer');
};

done_testing;

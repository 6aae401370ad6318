use v5.36;

use Test::More;

use lib 't/lib';
use Local::Program;

plan skip_all => 'nc is not installed' if !Local::Program->is_installed('nc');

my $server = Local::Program->perl('examples/chat-server.pl', '--heartbeat', 0.2);
my $nc     = Local::Program->start('nc', '-n', '127.0.0.1', $server->port);

sub next_news () {
    my $line = $nc->line;
    $line = $nc->line while ($line // '') eq "* heartbeat\n";
    return $line;
}

is next_news(), "* welcome, guest1\n", 'nc is welcomed';
is $nc->line,   "* heartbeat\n",       'and gets a heartbeat';

$nc->type("hello from nc\n");
is next_news(), "guest1: hello from nc\n", 'its line comes back';

$nc->type("/quit\n");
is next_news(), "* goodbye\n", 'it is seen out';
is_deeply [$nc->finish], [0, ''], 'and ends cleanly';

done_testing;

use v5.36;

use Test::Pod;

all_pod_files_ok(grep { -e } qw(README.pod lib bench examples));

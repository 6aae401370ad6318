package Bench::Chart;

# Bar charts as SVG: a panel for each job, scaled to its own longest bar.

use v5.36;

use Exporter   qw(import);
use List::Util qw(max);

our @EXPORT_OK = qw(write_chart);

my ($WIDTH, $LABEL_WIDTH, $BAR_ROOM, $ROW) = (640, 110, 430, 22);

# A panel is [$title, [$label, $value], ...]. Its first bar is highlighted.
sub write_chart ($path, @panels) {
    my ($top, @shapes) = 0;
    for my $panel (@panels) {
        my ($title, @bars) = @$panel;
        my $longest = max map { $_->[1] } @bars;
        push @shapes, sprintf '<text x="8" y="%d" font-weight="bold">%s</text>', $top += 1.4 * $ROW, $title;
        for my $index (keys @bars) {
            my ($label, $value) = $bars[$index]->@*;
            my $length = max(1, $BAR_ROOM * $value / $longest);
            $top += $ROW;
            push @shapes, sprintf('<text x="8" y="%d">%s</text>', $top, $label),
                sprintf('<rect x="%d" y="%d" width="%d" height="16" fill="%s"/>',
                $LABEL_WIDTH, $top - 13, $length, $index ? '#9aa5b1' : '#0b6bcb'),
                sprintf('<text x="%d" y="%d">%.2f</text>', $LABEL_WIDTH + $length + 6, $top, $value);
        }
    }
    open my $file, '>', $path or die "$path: $!\n";
    printf {$file}
        qq{<svg xmlns="http://www.w3.org/2000/svg" width="%d" height="%d" font-family="sans-serif" font-size="13">\n},
        $WIDTH, $top + $ROW;
    say {$file} $_ for '<rect width="100%" height="100%" fill="white"/>', @shapes, '</svg>';
    close $file or die "$path: $!\n";
}

1;

# far-link.pl MILLISECONDS MBITS: run inside the lab, it puts a link of this round-trip time and rate between the
# operator and the hosts' switch. It relays the frames itself, because not every kernel has netem.
use strict;
use warnings;
use Time::HiRes qw(time);

my ($delay, $bytes_per_second) = ($ARGV[0] / 2000, $ARGV[1] * 1e6 / 8);
my ($TUNSETIFF, $TAP_WITHOUT_HEADER, $LONGEST_QUEUE_SECONDS) = (0x400454ca, 0x1002, 0.1);

my @ends = map {
    open(my $tap, '+<', '/dev/net/tun') or die "cannot open /dev/net/tun: $!";
    ioctl($tap, $TUNSETIFF, my $request = pack('Z16 s x22', $_, $TAP_WITHOUT_HEADER)) or die "cannot make $_: $!";
    $tap->blocking(0);
    { tap => $tap, queue => [], busy_until => 0 };
} qw(operator uplink);

# The operator's end takes over the switch's addresses, which the hosts already know.
system('ip', split) == 0 or die "ip $_ failed" for (
    'address flush dev switch',
    'link set switch address 02:00:00:00:ff:fe',
    'link set uplink master switch txqueuelen 10000 up',
    'link set operator address 02:00:00:00:ff:ff txqueuelen 10000 up',
    'address add 198.18.0.1/24 dev operator',
);
syswrite(STDOUT, "relaying\n");

my $all = '';
vec($all, fileno($_->{tap}), 1) = 1 for @ends;
while (1) {
    # Frames are relayed in batches of a millisecond, which costs far less processor time than one by one.
    if (grep { @{ $_->{queue} } } @ends) { select(undef, undef, undef, 0.001) } else { select(my $ready = $all, undef, undef, undef) }
    my $now = time;
    for my $side (0, 1) {
        my $end = $ends[$side];
        while (sysread($end->{tap}, my $frame, 2048)) {
            next if $end->{busy_until} > $now + $LONGEST_QUEUE_SECONDS;
            $end->{busy_until} = ($end->{busy_until} > $now ? $end->{busy_until} : $now) + length($frame) / $bytes_per_second;
            push @{ $end->{queue} }, [$end->{busy_until} + $delay, $frame];
        }
        syswrite($ends[1 - $side]{tap}, shift(@{ $end->{queue} })->[1]) while @{ $end->{queue} } && $end->{queue}[0][0] <= $now;
    }
}

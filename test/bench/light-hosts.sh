# Run inside a lab host, with $count set. Makes hosts from 198.19.0.10 up, each with its own network, state and sshd.
set -euo pipefail
: "${count:?}"
ip link add light type bridge
ip address add 198.19.0.1/24 dev light
ip link set light up
echo 1 >/proc/sys/net/ipv4/ip_forward
mkdir -p /var/lib/slipway /var/lib/sealer
for ((number = 10; number < 10 + count; number++)); do
  home=/var/light/$number
  mkdir -p "$home"/{slipway,sealer,log}
  printf 'version=1\ncluster=bench\nid=bench\nrootfs=/var/lib/sealer/data/bench/rootfs\n' >"$home/slipway/owner"
  ip netns add "n$number"
  ip link add "v$number" type veth peer name eth0 netns "n$number"
  ip link set "v$number" master light up
  ip -n "n$number" -batch - <<<"link set lo up
    address add 198.19.0.$number/24 dev eth0
    link set eth0 up
    route add default via 198.19.0.1"
  ip netns exec "n$number" bash -ec "mount --bind $home/slipway /var/lib/slipway; mount --bind $home/sealer /var/lib/sealer
    mount --bind $home/log /var/log; /usr/sbin/sshd -o PidFile=none" >/dev/null 2>&1
done

# Prints NAME=VALUE lines on whether this host could hold $virtual_ip. It changes no more than the neighbour cache.
command -v curl >/dev/null || echo "lacks-curl=yes"
link=$(ip -o address show to "$address" | awk 'NR == 1 { print $2 }')
# Another check reports a host that lacks its own address.
[ -n "$link" ] || exit 0
[[ $virtual_ip == *:* ]] && family=-6 || family=-4

# Only a route without a gateway leads to a network that the interface is on.
networks=$(ip -o "$family" route show match "$virtual_ip" dev "$link" | awk '$1 != "default" && !/ via /')
if [ -z "$networks" ] || [[ $(ip -o route get "$virtual_ip" 2>/dev/null) == broadcast* ]]; then
  echo "off-network=$(ip -o address show to "$address" | awk 'NR == 1 { print $4, "on", $2 }')"
  exit 0
fi

$checks_use || exit 0
if [ -n "$(ip -o address show to "$virtual_ip")" ]; then
  echo "user=this host has it"
  exit 0
fi
# A machine that drops every connection still answers the ARP or neighbour request that comes before it.
ip neighbour flush to "$virtual_ip" dev "$link" >/dev/null 2>&1 || true
# shellcheck disable=SC2016 # The inner bash expands its arguments.
answer=$(LC_ALL=C timeout 4 bash --norc -c ': <"/dev/tcp/$0/$1"' "$virtual_ip" "$port" 2>&1 && echo open) || true
neighbour=$(ip neighbour show to "$virtual_ip" dev "$link" | awk '$2 == "lladdr" && !/PERMANENT/ { print $3 }')
if [ -n "$neighbour" ]; then
  echo "user=the machine with the hardware address $neighbour answers there"
elif [[ $answer == *open || $answer == *refused* ]]; then
  echo "user=another machine answers there"
fi

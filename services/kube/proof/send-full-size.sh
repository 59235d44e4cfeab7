# Prints `sent`, and then a line for each of `addresses`: the address, the pod's MTU towards it, and the size of the
# largest packet that was answered, or 0 if not even a small one was.
# The packets are UDP datagrams to a closed port, which the other pod's kernel answers with an ICMP error.

# Cilium sets the MTU on the pod's route, and so does path MTU discovery. TCP obeys that value rather than the link's.
mtu_towards() {
  local route
  route=$(ip -o route get "$1")
  [[ $route =~ \ dev\ ([^ ]+) ]] || return 1
  [[ "$route $(ip -o link show dev "${BASH_REMATCH[1]}")" =~ \ mtu\ (lock\ )?([0-9]+) ]] && echo "${BASH_REMATCH[2]}"
}

# largest_answered ADDRESS SIZE...: sends a packet of each size, which must be in descending order.
# A kernel may send only one ICMP error a second. That one goes to the first packet that arrives, which is the largest.
largest_answered() {
  local address=$1 header_bytes=28 wait_seconds=1 size socket sockets=() error
  shift
  [[ $address != *:* ]] || header_bytes=48
  for size; do
    : {socket}<>"/dev/udp/$address/$port"
    sockets+=("$socket")
    dd if=/dev/zero bs=$((size - header_bytes)) count=1 1>&"$socket" 2>/dev/null
  done
  for socket in "${sockets[@]}"; do
    # A status above 128 is a timeout, after which the other answers have had their time too.
    error=$(read -r -t "$wait_seconds" -u "$socket" 2>&1) || [ $? -le 128 ] || wait_seconds=0.02
    if [[ $error == *refused* ]]; then
      echo "$1"
      return
    fi
    shift
  done
  echo 0
}

measure() {
  local address=$1 small=128 mtu passes=0 lost answered stride size sizes
  # Path MTU discovery loses a packet to teach the host's tunnel, and another to teach the pod.
  for _ in 1 2 3; do
    mtu=$(mtu_towards "$address") || return
    answered=$(largest_answered "$address" "$mtu" "$small" "$small")
    [ "$answered" = 0 ] || passes=$answered
    [ "$passes" = "$small" ] || break
  done
  # Each round starts with a size that is lost, so that it lasts a second and the next round can be answered.
  lost=$mtu
  while [ "$passes" != 0 ] && [ $((lost - passes)) -gt 1 ]; do
    stride=$(((lost - passes + 11) / 12))
    sizes=()
    for ((size = lost; size > passes; size -= stride)); do sizes+=("$size"); done
    answered=$(largest_answered "$address" "${sizes[@]}" "$passes")
    [ "$answered" != 0 ] || break
    for size in "${sizes[@]}"; do [ "$size" -le "$answered" ] || lost=$size; done
    passes=$answered
  done
  echo "$address $mtu $passes"
}

echo sent
code="$(declare -p port; declare -f mtu_towards largest_answered measure)"
for address in "${addresses[@]}"; do
  # shellcheck disable=SC2016 # The inner bash expands its argument.
  timeout_seconds=30 in_pod "$code"$'\n''measure "$0"' "$address" &
done
wait

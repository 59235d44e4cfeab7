# Prints `reached`, or `unreached`, the first of `addresses` that does not answer, the host's route to it and its links.

segments_received() {
  awk '$1 == "Tcp:" && $11 != "InSegs" { print $11 }' "/proc/$pid/net/snmp"
}

# A probe listens on no port, so its answer is a TCP reset. A firewall's ICMP error gives the same message, but is no segment.
answers() {
  local before error
  before=$(segments_received)
  # shellcheck disable=SC2016 # The inner bash expands these variables.
  error=$(in_pod ': <"/dev/tcp/$0/$1"' "$1" "$port" 2>&1) && return 0
  [[ $error != *nsenter:* ]] || fail "$error"
  [[ $error == *refused* ]] && [ "$(segments_received)" != "$before" ]
}

for address in "${addresses[@]}"; do
  answers "$address" && continue
  printf '%s\n' unreached "$address" "$(ip -o route get "$address" 2>&1 || true)"
  ip -o -details link show up | grep -E ' (vxlan|geneve|wireguard|ipip) ' || true
  exit 0
done
echo reached

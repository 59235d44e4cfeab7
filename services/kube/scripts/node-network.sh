# kubeadm's reset leaves firewall chains, links and routes. Only those with well-known names that were not there
# before the node started are removed.
chain_names='^(KUBE-|CNI-|FLANNEL-|cali-|CILIUM_)'
link_names='^(cni0|flannel[.-].*|cali.*|vxlan(-v6)?\.calico|cilium_.*|kube-ipvs0|kube-bridge)$'
firewalls=(iptables ip6tables iptables-legacy ip6tables-legacy iptables-nft ip6tables-nft)

list_firewall() {
  if command -v "$1-save" >/dev/null; then "$1-save" 2>/dev/null || true; fi
}

list_links() {
  ip -o link show | awk -F': ' '{ sub(/@.*/, "", $2); print $2 }'
}

list_pod_routes() {
  local range family
  for range in "${pod_ranges[@]}"; do
    if [[ $range == *:* ]]; then family=-6; else family=-4; fi
    ip "$family" -o route show root "$range" |
      awk -v family="$family" '{ print family, ($1 ~ /^(blackhole|unreachable)$/ ? $1 " " $2 : $1) }'
  done
}

note_network() {
  local firewall
  [ ! -e "$state/network/noted" ] || return 0
  mkdir -p "$state/network"
  for firewall in "${firewalls[@]}"; do list_firewall "$firewall" >"$state/network/$firewall"; done
  list_links >"$state/network/links"
  list_pod_routes >"$state/network/routes"
  cut -d' ' -f2 /proc/self/mounts >"$state/network/mounts"
  touch "$state/network/noted"
}

# Prints iptables-restore input that deletes the new chains and the jumps to them, and touches no other rule.
chain_removals() {
  list_firewall "$1" | awk -v names="$chain_names" -v before="$state/network/$1" '
    BEGIN {
      while ((getline < before) > 0) {
        if ($1 ~ /^\*/) table = $1
        if ($1 ~ /^:/) old[table $1] = 1
      }
    }
    function is_new(chain) { return chain ~ names && !((table ":" chain) in old) }
    /^\*/ { table = $1; jumps = flushes = deletes = "" }
    /^:/ && is_new(chain = substr($1, 2)) { flushes = flushes "-F " chain "\n"; deletes = deletes "-X " chain "\n" }
    /^-A/ && !is_new($2) && $(NF - 1) ~ /^-[jg]$/ && is_new($NF) { jumps = jumps "-D" substr($0, 3) "\n" }
    /^COMMIT/ && deletes != "" { printf "%s\n%s%s%sCOMMIT\n", table, jumps, flushes, deletes }'
}

restore_network() {
  local firewall removals link route mount
  [ -e "$state/network/noted" ] || return 0
  for firewall in "${firewalls[@]}"; do
    removals=$(chain_removals "$firewall")
    if [ -n "$removals" ]; then printf '%s\n' "$removals" | "$firewall-restore" --noflush; fi
  done
  if command -v nft >/dev/null; then
    nft delete table ip kube-proxy 2>/dev/null || true
    nft delete table ip6 kube-proxy 2>/dev/null || true
  fi
  # Deleting one end of a pair takes the other with it.
  for link in $(list_links | grep -E "$link_names" | grep -vxFf "$state/network/links"); do
    ip link delete "$link" || [ ! -e "/sys/class/net/$link" ]
  done
  while read -ra route; do
    ip "${route[0]}" route delete "${route[@]:1}"
  done < <(list_pod_routes | grep -vxFf "$state/network/routes")
  # Pods' network namespaces, and the mounts that the runtime and the kubelet make to share what is below them.
  for mount in /run/netns/cni-* /run/netns /var/lib/kubelet; do
    if grep -qxF "$(readlink -m "$mount")" "$state/network/mounts" || ! grep -qF " $mount " /proc/self/mounts; then continue; fi
    if [ "$(mounts_under "$mount" | sort -u)" = "$mount" ]; then umount "$mount"; fi
    if [[ $mount == */cni-* ]]; then rm -f "$mount"; fi
  done
}

# kubeadm's reset leaves firewall chains, ipsets, IPVS services, links and routes. Only those with well-known names
# that were not there before the node started are removed.
chain_names='^(KUBE-|CNI-|FLANNEL-|cali-|CILIUM_)'
link_names='^(cni0|flannel[.-].*|cali.*|vxlan(-v6)?\.calico|cilium_.*|kube-ipvs0|kube-bridge)$'
ipset_names='^(KUBE-|cali[46][0-9a-z]|cilium_)'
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

# kube-proxy brings its own ipset, so the host may have none. The image's copy is used then.
run_ipset() {
  local program
  program=$(PATH=$PATH:${rootfs:-}/libexec/host-tools command -v ipset) && "$program" "$@" 2>/dev/null
}

# Prints each IPVS service as PROTOCOL ADDRESS PORT. The kernel prints ports and IPv4 addresses in hexadecimal.
list_virtual_services() {
  local protocol endpoint address
  { grep -sE '^(TCP|UDP|SCTP) ' /proc/net/ip_vs || true; } | while read -r protocol endpoint _; do
    address=${endpoint%:*}
    [[ $address == \[* ]] || printf -v address %d.%d.%d.%d "0x${address:0:2}" "0x${address:2:2}" "0x${address:4:2}" "0x${address:6:2}"
    echo "$protocol $address $((16#${endpoint##*:}))"
  done
}

# is_kube_proxys PROTOCOL ADDRESS PORT: kube-proxy binds each Service's address to its link, and keeps node ports in ipsets.
is_kube_proxys() {
  [ -n "$(ip -o address show dev kube-ipvs0 to "${2//[][]/}")" ] ||
    run_ipset save | grep -E "^add KUBE-(6-)?NODE-PORT-$1[A-Z-]* (.*:)?$3\$" >/dev/null
}

# Services that the owner runs beside kube-proxy's, such as keepalived's, stay.
remove_virtual_services() {
  local protocol address port service image ours=() others=false
  list_links | grep -vxFf "$state/network/links" | grep -x kube-ipvs0 >/dev/null || return 0
  while read -r protocol address port; do
    if is_kube_proxys "$protocol" "$address" "$port"; then ours+=("--${protocol,,}-service=$address:$port"); else others=true; fi
  done < <(list_virtual_services)
  [ ${#ours[@]} -gt 0 ] || return 0
  if command -v ipvsadm >/dev/null; then
    for service in "${ours[@]}"; do ipvsadm --delete-service "$service"; done
    return
  fi
  # kube-proxy can do without ipvsadm, but its cleanup also removes the owner's services.
  if ! $others && declare -F run_in_host_network >/dev/null && image=$(list_images | grep /kube-proxy: | tail -n 1); then
    run_in_host_network "$image" kube-proxy --cleanup || true
  fi
  [ -z "$(list_virtual_services)" ] || echo "kube-proxy's IPVS services stay until the next boot, since this host lacks ipvsadm" >&2
}

note_network() {
  local firewall
  [ ! -e "$state/network/noted" ] || return 0
  mkdir -p "$state/network"
  for firewall in "${firewalls[@]}"; do list_firewall "$firewall" >"$state/network/$firewall"; done
  list_links >"$state/network/links"
  run_ipset list -name >"$state/network/ipsets" || true
  list_pod_routes >"$state/network/routes"
  list_mounts | cut -d' ' -f2 >"$state/network/mounts"
  # Lists that a power cut had emptied would pass the owner's links and chains for ours.
  sync_files "$state/network"/*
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

# The kubelet binds its folder onto itself. Any other mount there is a disk that the owner has added since.
is_bound_onto_itself() {
  local device root top
  read -r device root top < <(findmnt --raw -no MAJ:MIN,FSROOT,TARGET --target "${1%/*}" | tail -n 1)
  [ "$(findmnt --raw -no MAJ:MIN,FSROOT --mountpoint "$1" | tail -n 1)" = "$device ${root%/}${1#"${top%/}"}" ]
}

restore_network() {
  local firewall removals ipset link route mount
  [ -e "$state/network/noted" ] || return 0
  remove_virtual_services
  for firewall in "${firewalls[@]}"; do
    removals=$(chain_removals "$firewall")
    if [ -n "$removals" ]; then printf '%s\n' "$removals" | "$firewall-restore" --noflush; fi
  done
  # A set cannot be destroyed while a rule refers to it, so the rules went first. A set that the owner's rules use stays.
  for ipset in $(run_ipset list -name | grep -E "$ipset_names"); do
    has_line "$state/network/ipsets" "$ipset" || run_ipset destroy "$ipset" || true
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
  # These mounts are pods' network namespaces, and those that the runtime and the kubelet make for mount propagation.
  for mount in /run/netns/cni-* /run/netns /var/lib/kubelet; do
    if grep -qxF "$(readlink -m "$mount")" "$state/network/mounts" || [[ $(list_mounts) != *" $mount "* ]]; then continue; fi
    [ "$mount" != /var/lib/kubelet ] || is_bound_onto_itself "$mount" || continue
    # The runtime may be removing a pod's namespace at the same moment.
    if [ "$(mounts_under "$mount" | sort -u)" = "$mount" ]; then umount "$mount" || [ -z "$(mounts_under "$mount")" ]; fi
    if [[ $mount == */cni-* ]]; then rm -f "$mount"; fi
  done
}

# Prints NAME=VALUE lines for a HostNetwork, and changes nothing.

is_set_up() {
  local note
  [ -s "$network_state/refresh.sh" ] && systemctl is-active --quiet slipway-network.path || return 1
  for note in "$state/claims/host-network"/*/path; do [ -e "$(<"$note")" ] || return 1; done
  ! lacks_pinned_name && [ -z "$(print_lost_hosts_lines)" ] && [ "$(print_pod_resolver)" = "$(cat "$pod_resolver" 2>/dev/null)" ]
}

# print_exemptions FACT UNIT: if the unit runs with a proxy, prints its no_proxy as a Go program would read it.
print_exemptions() (
  # shellcheck disable=SC2034 # reveal_http_proxy reads it.
  slipway_hidden_proxies=$(print_proxy_of "$2")
  reveal_http_proxy
  if has_http_proxy; then echo "$1=${NO_PROXY:-${no_proxy:-}}"; fi
)

# Each pod got a copy of the kubelet's resolver file when it started. The sandbox keeps the copy while CoreDNS is down.
print_coredns_resolvers() {
  local folder uid cgroup
  for folder in /var/log/pods/kube-system_coredns-*; do
    uid=${folder##*_}
    # shellcheck disable=SC2013 # These paths have no spaces.
    for cgroup in $(grep -lsE "pod${uid//-/[-_]}" /proc/[0-9]*/cgroup); do
      if [ -e "${cgroup%/*}/root/etc/resolv.conf" ]; then echo "${cgroup%/*}/root/etc/resolv.conf"; fi
    done
  done
}

# name_servers_in [FILE]: prints `none` for a file without any, and nothing for one that is gone.
name_servers_in() {
  awk '$1 == "nameserver" { found = 1; print $2 } END { if (!found) print "none" }' "$@" 2>/dev/null || true
}

# print_resolver_facts ARGUMENTS: takes the arguments of the running kubelet.
print_resolver_facts() {
  local file servers copy
  file=$(kubelet_resolver "$1")
  if [ "$file" = "$pod_resolver" ]; then
    echo "net-resolver=slipway"
  elif ! is_default_resolver "$file"; then
    echo "net-resolver=owner"
  elif [ -n "$(usable_name_servers "$file")" ]; then
    echo "net-resolver=host"
  else
    echo "net-resolver=unusable"
  fi
  echo "net-resolver-file=$file"
  # Slipway's file is taken as it will be once it has been refreshed.
  if [ "$file" = "$pod_resolver" ]; then servers=$(print_pod_resolver | name_servers_in); else servers=$(name_servers_in "$file"); fi
  for copy in $(print_coredns_resolvers); do
    echo "net-runs-coredns=yes"
    # A pod that is newer than the file and still differs has name servers of its own, which a restart would not change.
    if [ -z "$servers" ] || [ "$copy" -nt "$file" ]; then continue; fi
    name_servers_in "$copy" | { grep -vxF -- "$servers" || true; } | sed 's/^/net-former-upstream=/'
  done
}

print_host_network() {
  local process arguments flags source
  usable_name_servers "$(host_resolver)" | sed 's/^/net-name-server=/'
  if (reveal_http_proxy && has_http_proxy); then echo "net-login-proxy=yes"; fi
  [ -d /run/systemd/system ] || return 0
  print_exemptions net-containerd-exemptions "$(containerd_unit)"
  [ -e "$state/joined" ] || return 0
  if is_set_up; then echo "net-version=$(cat "$network_state/version" 2>/dev/null)"; fi
  echo "net-exemptions=$(cat "$no_proxy_file" 2>/dev/null)"
  sed 's/^/net-borrowed=/' "$network_state/borrowed-name-servers" 2>/dev/null || true
  flags=$(read_kubelet_flags)
  echo "net-pinned-name=$(flag_value hostname-override "$flags")"
  # The first of these values that is an address counts. An adopted node may have no flag for it.
  for source in "$(cat "$state/moved-from" 2>/dev/null)" "$(flag_value node-ip "$flags")" \
    "$(static_pod_flag etcd initial-advertise-peer-urls | sed -E 's|^https://\[?||; s|\]?:[0-9]+$||')" \
    "$(cat "$network_state/address" 2>/dev/null)"; do
    echo "net-joined-address=${source%%,*}"
  done
  echo "net-api-server=$(kubeconfig_value /etc/kubernetes/admin.conf server)"
  echo "net-link=$(ip -o address show to "$address" | awk 'NR == 1 { sub(/.*\//, "", $4); print $4, $2 }')"
  process=$(systemctl show -p MainPID kubelet)
  arguments=$(tr '\0' ' ' 2>/dev/null <"/proc/${process#*=}/cmdline") && [ -n "$arguments" ] || return 0
  echo "net-kubelet-name=$(flag_value hostname-override "$arguments" || uname -n)"
  print_exemptions net-kubelet-exemptions kubelet
  print_resolver_facts "$arguments"
}

# On a host that lacks a tool, the facts must still come through, so that preflight can name it.
print_host_network || true

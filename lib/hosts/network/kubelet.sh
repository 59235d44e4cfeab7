# What a node's kubelet is told of its host: the resolver file, and the Node's name. CoreDNS gets its upstream servers from
# that file. kubeadm chooses one for the whole cluster, by what the first master runs, so each node makes its own.

network_state=$state/host-network
network_run=/run/slipway-network
pod_resolver=$network_run/resolv.conf
kubelet_flags=/var/lib/kubelet/kubeadm-flags.env
# Where /etc/resolv.conf names only a local stub, the others have the servers behind that stub.
resolver_sources=(
  /etc/resolv.conf /run/systemd/resolve/resolv.conf /run/NetworkManager/no-stub-resolv.conf /run/dnsmasq/resolv.conf
)

# usable_name_servers FILE: in a pod, a loopback address is the pod itself, and a zone names a link that it lacks.
usable_name_servers() {
  [ -f "$1" ] || return 0
  awk '$1 == "nameserver" && NF > 1 && $2 !~ /^(127\.|::ffff:127\.|0\.0\.0\.0$|::1?$)|%/ && !seen[$2]++ { print $2 }' "$1"
}

# Prints nothing on a host without a name server.
host_resolver() {
  local file
  for file in "${resolver_sources[@]}"; do
    if [ -n "$(usable_name_servers "$file")" ]; then echo "$file" && return; fi
  done
}

print_pod_resolver() {
  local source
  source=$(host_resolver)
  if [ -n "$source" ]; then
    usable_name_servers "$source" | sed 's/^/nameserver /'
    awk '$1 == "search" || $1 == "domain" || $1 == "options"' "$source"
  elif [ -s "$network_state/borrowed-name-servers" ]; then
    # Otherwise an outside name would resolve or not by which of CoreDNS's pods is asked.
    sed 's/^/nameserver /' "$network_state/borrowed-name-servers"
  else
    # CoreDNS exits without a name server. The host itself is the resolver's own default: it may run one, and if not,
    # it refuses at once and no query leaves it. Search domains stay out, since each would be a query that fails.
    echo "nameserver $(<"$network_state/address")"
  fi
}

# The file's time tells when its content last changed.
update_pod_resolver() {
  local content
  content=$(print_pod_resolver)
  [ "$content" != "$(cat "$pod_resolver" 2>/dev/null)" ] || return 0
  mkdir -p "$network_run"
  printf '%s\n' "$content" >"$pod_resolver.$$"
  mv -f "$pod_resolver.$$" "$pod_resolver"
}

# flag_value NAME ARGUMENTS: as for the kubelet, the last one counts. Fails if there is none.
flag_value() {
  local pattern=".* --$1[= ]([^ ]*)"
  [[ " $2" =~ $pattern ]] && echo "${BASH_REMATCH[1]}"
}

read_kubelet_flags() {
  tr '"\n' '  ' 2>/dev/null <"$kubelet_flags" || true
}

# kubelet_resolver ARGUMENTS: the file that a kubelet with these arguments reads. It may be empty, for none.
kubelet_resolver() {
  local folder files=(/var/lib/kubelet/config.yaml)
  if flag_value resolv-conf "$1"; then return; fi
  if folder=$(flag_value config-dir "$1"); then files+=("$folder"/*.conf); fi
  {
    echo /etc/resolv.conf
    sed -nE "s/^ *\"?resolvConf\"?: *[\"']?([^\"', ]*).*/\\1/p" "${files[@]}" 2>/dev/null || true
  } | tail -n 1
}

# is_default_resolver FILE: whether it is the kubelet's or kubeadm's choice, and not the owner's.
is_default_resolver() {
  [ "$1" = /etc/resolv.conf ] || [ "$1" = /run/systemd/resolve/resolv.conf ]
}

# Without the flag, the kubelet of a host that was renamed would ask for a Node that its certificate is not for.
lacks_pinned_name() {
  grep -qs '^KUBELET_KUBEADM_ARGS="' "$kubelet_flags" && ! grep -q -- --hostname-override "$kubelet_flags"
}

# pin_node_name NAME: it takes effect when the kubelet next starts.
pin_node_name() {
  local flags
  lacks_pinned_name || return 0
  flags=$(<"$kubelet_flags")
  amend_file "$kubelet_flags" "${flags/KUBELET_KUBEADM_ARGS=\"/KUBELET_KUBEADM_ARGS=\"--hostname-override=$1 }"$'\n'
}

# A host's HTTP proxy is for its way out, and never for the cluster's own traffic. Slipway's scripts run without it,
# also because kubeadm would copy it into the static pods. The owner's commands get it, with a longer no_proxy.

no_proxy_file=$state/host-network/no-proxy

# Moves every NAME_proxy variable into one that programs ignore, and that a nested script inherits.
hide_http_proxy() {
  local name
  for name in $(compgen -e); do
    [[ ${name,,} == *_proxy ]] || continue
    export slipway_hidden_proxies="${slipway_hidden_proxies:-}$name=${!name//$'\n'/ }"$'\n'
    unset "$name"
  done
}

reveal_http_proxy() {
  local slipway_entry
  while IFS= read -r slipway_entry; do
    if [ -n "$slipway_entry" ]; then export "$slipway_entry"; fi
  done <<<"${slipway_hidden_proxies:-}"
  unset slipway_hidden_proxies
}

has_http_proxy() {
  [ -n "${http_proxy:-}${HTTP_PROXY:-}${https_proxy:-}${HTTPS_PROXY:-}${all_proxy:-}${ALL_PROXY:-}" ]
}

# Programs differ in which spelling they read first, so both are set. Each keeps the owner's entries.
lengthen_no_proxy() {
  local ours lower=${no_proxy:-${NO_PROXY:-}} upper=${NO_PROXY:-${no_proxy:-}}
  has_http_proxy && [ -s "$no_proxy_file" ] || return 0
  ours=$(<"$no_proxy_file")${member_addresses:+,$member_addresses}
  # For curl, a star counts only if it stands alone.
  [ "$lower" = '*' ] || lower=${lower:+$lower,}$ours
  [ "$upper" = '*' ] || upper=${upper:+$upper,}$ours
  export no_proxy=$lower NO_PROXY=$upper
}

# print_proxy_of UNIT: the proxy variables that the unit's running process has, one on each line.
print_proxy_of() {
  local process
  process=$(systemctl show -p MainPID "$1")
  { grep -zsiE '^(https?|no)_proxy=' "/proc/${process#*=}/environ" || true; } | tr '\0' '\n'
}

# The unit of the containerd that the kubelet uses. It is not the owner's, if the image runs its own beside that.
containerd_unit() {
  if [[ $(cri_socket) == */slipway-containerd/* ]]; then echo slipway-containerd; else echo containerd; fi
}

# with_proxy_of UNIT COMMAND...: for a client that does the unit's work, and so has to take the same way out.
with_proxy_of() (
  slipway_hidden_proxies=$(print_proxy_of "$1")
  reveal_http_proxy
  lengthen_no_proxy
  "${@:2}"
)

hide_http_proxy

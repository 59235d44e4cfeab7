# refresh.sh [UNIT]: systemd runs this before each of the node's units starts, and whenever /etc/hosts or a resolver
# file changes. For a unit it runs in that unit's own environment, and writes the file that is read on top of it.

# print_variable NAME VALUE: as a line of an EnvironmentFile.
print_variable() {
  printf '%s="%s"\n' "$1" "$(sed 's/[\\"`$]/\\&/g' <<<"$2")"
}

print_environment() {
  local arguments=${KUBELET_KUBEADM_ARGS:-}
  if has_http_proxy; then
    # k0s pulls through the container runtime, and hands its environment to the API server, which calls every node.
    if [[ $1 == k0s* ]]; then no_proxy='*' NO_PROXY='*'; else lengthen_no_proxy; fi
    print_variable no_proxy "${no_proxy:-}"
    print_variable NO_PROXY "${NO_PROXY:-}"
  fi
  [ "$1" = kubelet ] || return 0
  # A flag, since kubeadm writes the same configuration file on every node, and again at each upgrade.
  if [ -s "$pod_resolver" ] && is_default_resolver "$(kubelet_resolver "$arguments ${KUBELET_EXTRA_ARGS:-}")"; then
    print_variable KUBELET_KUBEADM_ARGS "--resolv-conf=$pod_resolver $arguments"
  fi
}

reveal_http_proxy
# A full or read-only /etc must not cost the unit its environment.
restore_hosts_lines || echo "could not put back Slipway's lines in /etc/hosts" >&2
update_pod_resolver
if [ $# -gt 0 ]; then (umask 077 && print_environment "$1" >"$network_run/$1.env"); fi

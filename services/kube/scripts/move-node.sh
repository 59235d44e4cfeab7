# Gives the node its host's new address in place of $former, and restarts the kubelet. A node that has not moved
# gets only the restart, so that its kubelet stops waiting on connections to a master's old address.

# with_new_address FILE: prints the file. An address that only begins or ends like the old one stays.
with_new_address() {
  local other='[^0-9.]' kept=
  [[ $former != *:* ]] || other='[^0-9a-f:]'
  # An external etcd does not move with the node.
  runs_etcd || kept='/--etcd-servers/b;'
  sed -E "$kept :again; s/(^|$other)${former//./\\.}($other|\$)/\\1$address\\2/; t again" "$1"
}

# The kubelet would leave the old pods holding their ports, since it ends none before it has reached the API.
# shellcheck disable=SC2046 # Each process id is an argument.
end_control_plane() {
  local component
  for component in kube-{apiserver,controller-manager,scheduler}; do kill -KILL $(component_process "$component") 2>/dev/null || true; done
  kill -TERM $(component_process etcd) 2>/dev/null || true
  SECONDS=0
  while [ -n "$(component_process etcd)" ]; do
    if [ "$SECONDS" -ge 20 ]; then kill -KILL $(component_process etcd) 2>/dev/null || true; fi
    sleep 0.2
  done
}

pin_node_name "$node_name"
if [ "$former" != "$address" ]; then
  # A plan that is made after an interruption learns from this file that the move is unfinished.
  put_file "$state/moved-from" 600 "$former"
  flush
  systemctl stop kubelet
  set -- ${renewed[@]+"${renewed[@]}"}
  while [ $# -gt 0 ]; do
    amend_file "$1" "$2"
    shift 2
  done
  for file in "${control_plane_manifests[@]}" /etc/kubernetes/{controller-manager,scheduler,kubelet}.conf "$kubelet_flags"; do
    [ -e "$file" ] || continue
    content=$(with_new_address "$file")
    [ "$content" = "$(<"$file")" ] || amend_file "$file" "$content"$'\n'
  done
  name_line=$(sed -n 's/ # slipway:name$//p' /etc/hosts)
  if [ -n "$name_line" ]; then set_hosts_lines name "$address ${name_line#* }"; fi
  if $as_master; then end_control_plane; fi
fi
systemctl restart kubelet

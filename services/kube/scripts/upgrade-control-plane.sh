# Through this master's own API server, kubeadm sees whether the new one works, and puts the old one back if not.
# An API server that an earlier attempt has left broken can only be repaired through the other masters.
own_config=$state/own-server.conf
trap 'rm -f "$own_config"' EXIT
put_file "$own_config" 600 "$(with_server admin.conf "$own_server")"
own_server_answers() {
  until PATH=$rootfs/bin:$PATH kubectl --kubeconfig "$own_config" --request-timeout 10s get --raw /readyz >/dev/null; do
    [ "$SECONDS" -lt 60 ] || return 1
    sleep 2
  done
}
kubeconfig=/etc/kubernetes/admin.conf
if own_server_answers; then
  kubeconfig=$own_config
  arguments+=(--kubeconfig "$own_config")
else
  echo "This master's API server does not answer, so kubeadm asks the cluster's endpoint, and cannot tell whether the new one starts." >&2
fi

# DNS without kubeadm's Service is its owner's, as Kubespray's is. kubeadm would overwrite it, or fail on its address.
if $can_skip_dns; then
  service=$(PATH=$rootfs/bin:$PATH kubectl --kubeconfig "$kubeconfig" --request-timeout 30s --namespace kube-system \
    get service kube-dns --ignore-not-found --output name)
  [ -n "$service" ] || arguments+=(--skip-phases=addon/coredns)
fi

# The new kubelet is not installed yet: it may not be newer than any API server.
with_new_kubeadm upgrade "${arguments[@]}"

# kubeadm keeps a copy of etcd's data from every run. Only the newest is kept.
printf '%s\n' /etc/kubernetes/tmp/kubeadm-backup-etcd-* | head -n -1 | while read -r copy; do remove_tree "$copy"; done

# calls FILE URL: succeeds if the kubeconfig's only server is exactly this URL.
calls() {
  [ "$(awk '$1 == "server:" { print $2 }' "/etc/kubernetes/$1")" = "$2" ]
}

# with_server FILE URL: prints that kubeconfig with another server.
with_server() {
  url=$2 awk '$1 == "server:" { sub(/server: .*/, "server: "); $0 = $0 ENVIRON["url"] } 1' "/etc/kubernetes/$1"
}

# The new server takes effect when the kubelet next starts.
set_kubelet_server() {
  local config
  config=$(with_server kubelet.conf "$1")
  put_file /etc/kubernetes/kubelet.conf.next 600 "$config"$'\n'
  sync_files /etc/kubernetes/kubelet.conf.next
  mv -f /etc/kubernetes/kubelet.conf{.next,}
}

# From 1.33 kubeadm ties a master's kubelet to its own API server, and the kubelet then stalls whenever that or etcd restarts.
# Only Slipway's proxy is known to reach every master. The slash keeps `kubeadm upgrade` from tying the kubelet again.
untie_kubelet() {
  if calls admin.conf "$proxied_server"; then set_kubelet_server "$proxied_server/"; fi
}

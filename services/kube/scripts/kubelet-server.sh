server_in() {
  awk '$1 == "server:" { print $2; exit }' "/etc/kubernetes/$1"
}

# with_server FILE URL: prints that kubeconfig with another server.
with_server() {
  url=$2 awk '$1 == "server:" { sub(/server: .*/, "server: "); $0 = $0 ENVIRON["url"] } 1' "/etc/kubernetes/$1"
}

# From 1.33 kubeadm ties a master's kubelet to its own API server, and the kubelet then stalls whenever that or etcd restarts.
# The slash keeps `kubeadm upgrade` from tying it again. It takes effect when the kubelet next starts.
point_kubelet_at_cluster() {
  local endpoint config
  endpoint=$(server_in admin.conf)
  config=$(with_server kubelet.conf "${endpoint%/}/")
  put_file /etc/kubernetes/kubelet.conf.next 600 "$config"$'\n'
  sync /etc/kubernetes/kubelet.conf.next
  mv -f /etc/kubernetes/kubelet.conf{.next,}
}

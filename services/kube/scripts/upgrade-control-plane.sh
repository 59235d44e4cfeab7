# The new kubelet is not installed yet: it may not be newer than any API server.
with_new_kubeadm upgrade "${arguments[@]}"

# kubeadm keeps a copy of etcd's data from every run. The newest stays.
printf '%s\n' /etc/kubernetes/tmp/kubeadm-backup-etcd-* | head -n -1 | while read -r copy; do remove_tree "$copy"; done

trap 'rm -f /etc/kubernetes/kubeadm.yaml' EXIT
put_file /etc/kubernetes/kubeadm.yaml 600 "$config"
kubeadm init phase upload-config kubelet --config /etc/kubernetes/kubeadm.yaml
kubeadm init phase mark-control-plane --config /etc/kubernetes/kubeadm.yaml
remove_tree "$folder"

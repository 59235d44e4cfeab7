# Runs a master's preflight checks and creates its certificates, then joins the host as a worker for now.
skips preflight || kubeadm join phase preflight ${waivers[@]+"${waivers[@]}"} --config /etc/kubernetes/kubeadm.yaml
skips control-plane-prepare/certs ||
  kubeadm join phase control-plane-prepare certs --config /etc/kubernetes/kubeadm.yaml
watch_files kubeadm join --config /etc/kubernetes/slipway-node.yaml
flush
put_file "$state/registered" 600 "$operation"

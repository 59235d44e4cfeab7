# Runs only the phases of kubeadm that create a master's certificates. The whole run later finds and keeps them.
if [ "${arguments[0]}" = init ]; then phases=(certs/all kubeconfig/all); else phases=(control-plane-prepare/{certs,kubeconfig}); fi
for phase in "${phases[@]}"; do
  skips "$phase" || kubeadm "${arguments[0]}" phase "${phase%/*}" "${phase#*/}" --config /etc/kubernetes/kubeadm.yaml
done

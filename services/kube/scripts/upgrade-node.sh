run_image_script init-kube.sh
with_new_kubeadm upgrade node "${arguments[@]}"

run_image_script init-kube.sh
systemctl restart kubelet

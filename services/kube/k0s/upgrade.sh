if k0s status >/dev/null 2>&1; then k0s stop; fi
run_image_script init-kube.sh
k0s start

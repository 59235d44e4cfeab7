# An image's uninstaller may remove any runtime that it finds, so note whether the owner had one.
if [ ! -e "$state/runtime" ]; then
  if command -v "$runtime" >/dev/null; then put_file "$state/runtime" 600 owner; else put_file "$state/runtime" 600 image; fi
fi
# An adopted host keeps the runtime that it came with.
if [ "$(<"$state/runtime")" = adopted ]; then exec systemctl start "$runtime"; fi
claim runtime /etc/sealerio/cri/socket-path
# sealer's docker.sh runs init-kube.sh itself, and its images have no script that undoes that.
if [ ! -e "$rootfs/scripts/uninstall-kube.sh" ] && [ ! -e "$state/kube" ]; then claim kube-programs /opt/cni "${sealer_kube_files[@]}"; fi
run_image_script "$runtime.sh"
[ -s /etc/sealerio/cri/socket-path ] || put_file /etc/sealerio/cri/socket-path 644 "$socket"

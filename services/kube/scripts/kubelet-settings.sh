# kubeadm overwrites the kubelet's file. What the owner has changed in it shows against a copy of what kubeadm last wrote.
kubelet_config=/var/lib/kubelet/config.yaml
kubelet_flags=/var/lib/kubelet/kubeadm-flags.env
written=$state/kubelet-config edited=$state/kubelet-config.edited fresh=$state/kubelet-config.fresh

copy_file() {
  cp -- "$1" "$2.new" && sync -- "$2.new" && mv -f -- "$2.new" "$2"
}

# with_new_kubeadm ARGUMENT...: whatever becomes of it, the running kubelet keeps its file.
with_new_kubeadm() (
  [ -e "$edited" ] || copy_file "$kubelet_config" "$edited"
  trap 'copy_file "$edited" "$kubelet_config" && rm "$edited"' EXIT
  PATH=$rootfs/bin:$PATH DOCKER_CONFIG=/.docker kubeadm "$@"
  copy_file "$kubelet_config" "$fresh"
)

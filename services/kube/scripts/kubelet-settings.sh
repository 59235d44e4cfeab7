# kubeadm overwrites the kubelet's file. What the owner has changed in it shows against a copy of what kubeadm last wrote.
kubelet_config=/var/lib/kubelet/config.yaml
kubelet_flags=/var/lib/kubelet/kubeadm-flags.env
written=$state/kubelet-config edited=$state/kubelet-config.edited fresh=$state/kubelet-config.fresh

copy_file() {
  cp -- "$1" "$2.new" && sync -- "$2.new" && mv -f -- "$2.new" "$2"
}

put_back() {
  copy_file "$state/kubelet-flags.edited" "$kubelet_flags" && copy_file "$edited" "$kubelet_config" && rm "$edited"
}

# with_new_kubeadm ARGUMENT...: whatever becomes of it, the running kubelet keeps its files, which only work as a pair.
with_new_kubeadm() (
  if [ -e "$edited" ]; then put_back; fi
  copy_file "$kubelet_flags" "$state/kubelet-flags.edited"
  copy_file "$kubelet_config" "$edited"
  trap put_back EXIT
  # kubeadm may give admin.conf a new key, and only a copy with the same key is renewed with it.
  if cmp -s /root/.kube/config /etc/kubernetes/admin.conf; then trap 'put_back; cat /etc/kubernetes/admin.conf >/root/.kube/config' EXIT; fi
  PATH=$rootfs/bin:$PATH DOCKER_CONFIG=/.docker kubeadm "$@"
  copy_file "$kubelet_flags" "$state/kubelet-flags.fresh"
  copy_file "$kubelet_config" "$fresh"
)

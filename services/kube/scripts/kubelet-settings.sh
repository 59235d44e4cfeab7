# kubeadm overwrites the kubelet's file. The owner's changes are found by comparing it with what kubeadm last wrote.
kubelet_config=/var/lib/kubelet/config.yaml
kubelet_flags=/var/lib/kubelet/kubeadm-flags.env
written=$state/kubelet-config edited=$state/kubelet-config.edited fresh=$state/kubelet-config.fresh

copy_file() {
  cp -- "$1" "$2.new" && sync_files "$2.new" && mv -f -- "$2.new" "$2"
}

put_back() {
  copy_file "$state/kubelet-flags.edited" "$kubelet_flags" && copy_file "$edited" "$kubelet_config" && rm "$edited"
}

# Whether or not kubeadm succeeds, the running kubelet keeps its configuration and flags, which only work as a pair.
run_keeping_kubelet_files() (
  copy_file "$kubelet_flags" "$state/kubelet-flags.edited"
  copy_file "$kubelet_config" "$edited"
  trap put_back EXIT
  PATH=$rootfs/bin:$PATH DOCKER_CONFIG=/.docker kubeadm "$@"
  copy_file "$kubelet_flags" "$state/kubelet-flags.fresh"
  copy_file "$kubelet_config" "$fresh"
)

# with_new_kubeadm ARGUMENT...
with_new_kubeadm() (
  if [ -e "$edited" ]; then put_back; fi
  # kubeadm may give admin.conf a new key.
  note_admin_credentials
  trap update_root_kubeconfig EXIT
  watch_files run_keeping_kubelet_files "$@"
)

# Slipway drops flags that the new kubelet lacks from kubeadm's file, but it does not edit the owner's files.
check_owners_kubelet_flags() {
  local file flag
  for file in /etc/{default,sysconfig}/kubelet; do
    for flag in $(grep -sv '^ *#' "$file" | grep -oE -- '--[a-z0-9_-]+' | tr _ -); do
      [[ " ${removed_flags[*]:-} " != *" ${flag#--} "* ]] ||
        fail "$file gives the kubelet $flag, with which the new kubelet does not start. Take it out of that file; nothing has been restarted"
    done
  done
}

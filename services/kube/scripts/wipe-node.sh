pod_processes() {
  grep -lsE ':/kubepods(\.slice)?/' /proc/[0-9]*/cgroup | cut -d/ -f3 || true
}

# Besides removing the containers, kubeadm's reset empties these folders, including the owner's files.
# The reset therefore runs in a mount namespace of its own, in which the folders are empty already.
remove_containers() {
  # shellcheck disable=SC2016 # The inner bash expands these variables.
  unshare --mount bash -ec '
    mount --make-rslave /
    for folder in /etc/kubernetes /var/lib/kubelet /var/lib/cni; do
      [ ! -d "$folder" ] || mount -t tmpfs -o size=1m hidden "$folder"
    done
    exec kubeadm reset phase cleanup-node --cri-socket "$0"' "$(cri_socket)"
}

# Ends the kubelet and all pods. The node's files and etcd's data stay.
stop_node() {
  local processes
  begin_wipe
  if systemctl cat kubelet >/dev/null 2>&1; then systemctl stop kubelet; fi
  unmount_below /var/lib/kubelet
  if command -v kubeadm >/dev/null; then remove_containers; fi
  # kubeadm only warns about containers that it cannot remove, and kube-proxy would put its rules back.
  for _ in {1..100}; do
    processes=$(pod_processes)
    [ -n "$processes" ] || break
    # shellcheck disable=SC2086 # Each process id is an argument.
    kill -KILL $processes 2>/dev/null || true
    sleep 0.1
  done
}

# Undoes kubeadm's work, and leaves the programs and the owner's files in place.
wipe_node() {
  stop_node
  restore_network
  remove_node_files
}

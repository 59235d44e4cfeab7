pod_processes() {
  grep -lsE ':/kubepods(\.slice)?/' /proc/[0-9]*/cgroup | cut -d/ -f3 || true
}

# Ends the kubelet and all pods. etcd's data stays.
stop_node() {
  local mount processes
  rm -f "$state"/{joined,registered}
  if systemctl cat kubelet >/dev/null 2>&1; then systemctl stop kubelet; fi
  # Some kubeadm versions go on to delete a volume's files when they cannot unmount it.
  while IFS= read -r mount; do
    [ "$mount" = "$(readlink -m /var/lib/kubelet)" ] || umount -- "$mount" ||
      fail "cannot unmount $mount; its files were left alone. End what uses it"
  done < <(mounts_under /var/lib/kubelet)
  if command -v kubeadm >/dev/null; then
    kubeadm reset phase cleanup-node --cri-socket "$(cri_socket)"
  fi
  # kubeadm only warns about containers that it cannot remove, and kube-proxy would put its rules back.
  for _ in {1..100}; do
    processes=$(pod_processes)
    [ -n "$processes" ] || break
    kill -KILL $processes 2>/dev/null || true
    sleep 0.1
  done
}

# Undoes kubeadm's work, and leaves the programs in place.
wipe_node() {
  stop_node
  restore_network
  release kube
}

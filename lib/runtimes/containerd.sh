ctr() {
  local socket
  socket=$(cri_socket)
  PATH=$PATH:$rootfs/cri/bin command ctr --address "${socket#unix://}" --namespace k8s.io "$@"
}

pull_image() {
  local digest
  ctr images pull --hosts-dir /etc/containerd/certs.d "$1" >/dev/null
  [[ $1 != *@* ]] || return 0
  # The kubelet's own pull adds this name too. Without it, a pod's imageID does not say where the image is from.
  digest=$(ctr images list "name==\"$1\"" | awk 'NR == 2 { print $3 }')
  ctr images tag --force "$1" "${1%:*}@$digest" >/dev/null
}

check_registry_client() {
  [ "$(cat "$state/runtime")" != adopted ] || containerd config dump | grep 'config_path = .*/etc/containerd/certs.d' >/dev/null ||
    fail "containerd cannot reach the cluster's registry. In /etc/containerd/config.toml, set the CRI registry's config_path to /etc/containerd/certs.d, then restart containerd; containers keep running"
}

run_in_image() (
  PATH=$rootfs/cri/bin:$PATH
  [ -n "$(ctr images list --quiet "name==\"$1\"")" ] || pull_image "$1"
  ctr tasks delete --force slipway-task >/dev/null 2>&1 || true
  ctr containers delete slipway-task >/dev/null 2>&1 || true
  ctr run --rm --cgroup "" --mount "type=bind,src=$2,dst=/work,options=rbind:rw" "$1" slipway-task "${@:3}"
)

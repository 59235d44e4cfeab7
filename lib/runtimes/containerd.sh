run_in_image() (
  PATH=$rootfs/cri/bin:$PATH
  socket=$(cri_socket)
  ctr() {
    command ctr --address "${socket#unix://}" --namespace k8s.io "$@"
  }
  [ -n "$(ctr images list --quiet "name==\"$1\"")" ] || ctr images pull --hosts-dir /etc/containerd/certs.d "$1" >/dev/null
  ctr tasks delete --force slipway-task >/dev/null 2>&1 || true
  ctr containers delete slipway-task >/dev/null 2>&1 || true
  ctr run --rm --cgroup "" --mount "type=bind,src=$2,dst=/work,options=rbind:rw" "$1" slipway-task "${@:3}"
)

ctr() {
  local socket
  socket=$(cri_socket)
  PATH=$PATH:$rootfs/cri/bin command ctr --address "${socket#unix://}" --namespace k8s.io "$@"
}

pull_image() {
  local digest help local_flag='' platform_flag='' sync_flag=''
  help=$(ctr images pull --help)
  # ctr 2 would ask for every platform's manifest, and the registry has only those of the image's architectures.
  # It would also hand the work to the daemon, which may be too old for that.
  if [[ $help == *--skip-metadata* ]]; then local_flag=--local platform_flag=--skip-metadata; fi
  # A power cut would otherwise empty files of an image that containerd takes for unpacked.
  if [[ $help == *--sync-fs* ]]; then sync_flag=--sync-fs; fi
  with_proxy_of "$(containerd_unit)" \
    ctr images pull $local_flag $platform_flag $sync_flag --hosts-dir /etc/containerd/certs.d "$1" >/dev/null
  [[ $1 != *@* ]] || return 0
  # The kubelet's own pull adds this name too. Without it, a pod's imageID does not say where the image is from.
  digest=$(ctr images list "name==\"$1\"" | awk 'NR == 2 { print $3 }')
  ctr images tag $local_flag --force "$1" "${1%:*}@$digest" >/dev/null
}

# Whether pulls through CRI read the cluster's hosts.toml files. The argument is the text of `containerd config dump`.
# From 2.1 on they go through the transfer service, which takes a list of folders, as in 2.2's default, for one name.
# That service cannot sync what it unpacks, so containerd does not use it if it is told to sync.
cri_reads_hosts_folder() {
  tr -d "\"' \t" <<<"$1" | awk -F= '
    /^\[/ { table = $0 }
    $0 == "use_local_image_pull=false" { transfers = 1 }
    $0 == "image_pull_with_sync_fs=true" { syncs = 1 }
    $1 == "config_path" && table ~ /^\[plugins\.io\.containerd\.(grpc\.v1\.cri|cri\.v1\.images)\.registry\]/ { path = $2 }
    END { exit !(transfers && !syncs ? path ~ "^/etc/containerd/certs[.]d/?$" : path ~ "(^|:)/etc/containerd/certs[.]d/?(:|$)") }'
}

check_registry_client() {
  [ "$(cat "$state/runtime")" != adopted ] || cri_reads_hosts_folder "$(containerd config dump)" ||
    fail "containerd cannot reach the cluster's registry. In /etc/containerd/config.toml, set the CRI registry's config_path to /etc/containerd/certs.d alone, with no second folder, then restart containerd; containers keep running"
}

list_images() {
  ctr images list --quiet
}

# run_task CTR-RUN-ARGUMENT...: the task must be named slipway-task, so that an interrupted task is found again.
run_task() {
  ctr tasks delete --force slipway-task >/dev/null 2>&1 || true
  ctr containers delete slipway-task >/dev/null 2>&1 || true
  ctr run --rm --cgroup "" "$@"
}

run_in_image() (
  PATH=$rootfs/cri/bin:$PATH
  [ -n "$(ctr images list --quiet "name==\"$1\"")" ] || pull_image "$1"
  run_task --mount "type=bind,src=$2,dst=/work,options=rbind:rw" "$1" slipway-task "${@:3}"
)

run_in_host_network() {
  run_task --net-host --cap-add CAP_NET_ADMIN "$1" slipway-task "${@:2}"
}

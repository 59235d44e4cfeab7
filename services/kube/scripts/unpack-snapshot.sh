# Makes a one-member data folder of the snapshot, with the tools in etcd's own image.
PATH=$rootfs/cri/bin:$PATH
socket=$(cri_socket)
ctr() {
  command ctr --address "${socket#unix://}" --namespace k8s.io "$@"
}

in_etcd_image() {
  ctr tasks delete --force slipway-restore >/dev/null 2>&1 || true
  ctr containers delete slipway-restore >/dev/null 2>&1 || true
  ctr run --rm --cgroup "" --mount "type=bind,src=$folder,dst=/restore,options=rbind:rw" "$image" slipway-restore "$@"
}

[ -n "$(ctr images list --quiet "name==\"$image\"")" ] ||
  ctr images pull --hosts-dir /etc/containerd/certs.d "$image" >/dev/null

# Older images have the command in etcdctl only.
tool=etcdutl
help=$(in_etcd_image etcdutl snapshot restore --help 2>&1) || { tool=etcdctl && help=; }
options=(--name "$name" --initial-cluster "$name=$peer_url" --initial-advertise-peer-urls "$peer_url")
# With a token of its own, the restored cluster refuses the members of the old one.
options+=(--initial-cluster-token "slipway-$operation" --data-dir /restore/etcd)
# Revisions must not run backwards, or whatever watches the API would keep its stale cache.
[[ $help != *--bump-revision* ]] || options+=(--bump-revision 1000000000 --mark-compacted)
remove_tree "$folder/etcd"
in_etcd_image "$tool" snapshot restore /restore/snapshot.db "${options[@]}"

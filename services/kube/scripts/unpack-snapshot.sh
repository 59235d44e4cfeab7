# Makes a one-member data folder of the snapshot, with the tools in etcd's own image.
in_etcd_image() {
  run_in_image "$image" "$folder" "$@"
}

# Older images have the command in etcdctl only.
tool=etcdutl
help=$(in_etcd_image etcdutl snapshot restore --help 2>&1) || { tool=etcdctl && help=; }
options=(--name "$name" --initial-cluster "$name=$peer_url" --initial-advertise-peer-urls "$peer_url")
# With a token of its own, the restored cluster refuses the members of the old one.
options+=(--initial-cluster-token "slipway-$operation" --data-dir /work/etcd)
# Revisions must not run backwards, or whatever watches the API would keep its stale cache.
[[ $help != *--bump-revision* ]] || options+=(--bump-revision 1000000000 --mark-compacted)
remove_tree "$folder/etcd"
in_etcd_image "$tool" snapshot restore /work/snapshot.db "${options[@]}"

[ -e "$state/kube" ] || exit 0
stop_node
if [ -d "$etcd_data/member" ]; then
  (umask 077 && mkdir -p -- "$aside")
  # A copy that was cut off.
  remove_tree "$aside/member"
  cp -a -- "$etcd_data/member" "$aside"
  sync -f -- "$aside"
  mv -T -- "$etcd_data/member" "$etcd_data/member.copied"
  echo "etcd's earlier data is kept in $aside"
fi
remove_tree "$etcd_data/member.copied"
wipe_node

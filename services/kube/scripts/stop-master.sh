[ -e "$state/kube" ] || exit 0
(umask 077 && mkdir -p -- "$aside")
# /etc/kubernetes is saved too, since it may hold the only key to the Secrets in etcd's data.
if [ -d /etc/kubernetes ] && [ ! -e "$aside/kubernetes" ]; then
  remove_tree "$aside/kubernetes.new"
  cp -a /etc/kubernetes "$aside/kubernetes.new"
  sync -f -- "$aside"
  mv -T -- "$aside/kubernetes.new" "$aside/kubernetes"
fi
stop_node
if [ -d "$etcd_data/member" ]; then
  # An earlier attempt may have left an incomplete copy.
  remove_tree "$aside/member"
  link_or_copy "$etcd_data/member" "$aside" || { remove_tree "$aside/member" && fail "cannot copy etcd's data to $aside"; }
  sync -f -- "$aside"
  mv -T -- "$etcd_data/member" "$etcd_data/member.copied"
  echo "etcd's earlier data is kept in $aside"
fi
remove_tree "$etcd_data/member.copied"
wipe_node

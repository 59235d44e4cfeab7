# Removes the copies of the cluster's keys that sealer or the owner made on a host before it was adopted.
# This runs before the reset, while the node's CA still shows which copies are this cluster's.
has_line "$state/runtime" adopted || exit 0
own_folder=$(dirname -- "$rootfs")
# $state/runtime is gone by the time the rootfs is removed, so that step needs a marker of its own.
touch "$state/adopted-rootfs"

# A restore has already emptied /etc/kubernetes on the masters that it stopped, and kept a copy.
# After a rotation, the copies have the cluster's first CA, and its other keys are still valid.
authority=
for file in {/etc,"$own_folder"/etcd-before-*}/kubernetes/{slipway-first-ca.crt,pki/ca.crt}; do
  if [ -z "$authority" ] && [ -s "$file" ]; then authority=$(<"$file"); fi
done

is_cluster_authority() {
  [ -n "$authority" ] && [ "$1" = "$authority" ]
}

# sealer names its folder after its own name for the cluster, which the Clusterfile may not have kept.
is_cluster_folder() {
  [ "$1" = "$own_folder" ] ||
    is_cluster_authority "$(cat -- "$1/rootfs/pki/ca.crt" 2>/dev/null)" ||
    is_cluster_authority "$(cat -- "$1/pki/ca.crt" 2>/dev/null)"
}

for folder in "$(dirname -- "$own_folder")"/* /var/lib/sealer/data/*; do
  is_cluster_folder "$folder" || continue
  # sealer keeps the keys in the rootfs from 0.9, and beside it before that.
  for keys in "$folder"{/rootfs,}/{pki,admin.conf,controller-manager.conf,scheduler.conf,kubelet.conf} "$folder/certs"; do
    if [ -e "$keys" ]; then remove_tree "$keys" && echo "removed $keys"; fi
  done
  # The cluster's own rootfs has scripts that are still needed. A later step removes it.
  if [ "$folder" != "$own_folder" ]; then remove_adopted_rootfs "$folder/rootfs"; fi
done

remove_hosts_lines '/#hostalias-set-by-sealer/d'

# sealer, like kubeadm's manual, copies admin.conf to the login's home. The reset handles root's copy.
note_admin_credentials
for config in /home/*/.kube/config; do
  if [ ! -f "$config" ] || [ -L "$config" ] || [ -L "${config%/*}" ]; then continue; fi
  if have_same_content "$config" /etc/kubernetes/admin.conf; then
    rm -f -- "$config"
    echo "removed $config, a copy of admin.conf"
    continue
  fi
  # amend_file is not safe here, because the user could have put a symbolic link at its temporary path.
  deletions=$({ grep -nvxFf <(without_admin_keys "$config") "$config" || true; } | sed -n 's/^\([0-9]*\):.*/\1d/p')
  if [ -n "$deletions" ]; then
    sed -i "$deletions" "$config"
    echo "removed the administrator's key from $config"
  fi
done

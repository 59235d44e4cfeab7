# remove_adopted_rootfs PATH: sealer's rootfs holds the registry's key and password, and the cluster's Configs.
remove_adopted_rootfs() {
  local secret
  if [ -z "$(mounts_under "$1")" ]; then
    remove_tree "$1"
    rmdir -- "$(dirname -- "$1")" 2>/dev/null || true
    return
  fi
  for secret in certs etc/registry_htpasswd; do remove_tree "$1/$secret"; done
  echo "$1 stays, without its keys, because something is mounted there" >&2
}

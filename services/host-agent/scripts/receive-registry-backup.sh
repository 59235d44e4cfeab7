arrival=$rootfs/registry/.incoming/image
mkdir -p -- "$arrival/registry/docker/registry/v2"
# There is an archive from each replica.
tar --extract --ignore-zeros --no-same-owner --warning=no-timestamp --directory "$arrival/registry/docker/registry/v2" || {
  remove_tree "$arrival"
  exit 1
}

target=$rootfs/registry/.incoming/image
mkdir -p -- "$target"
options=(--no-same-owner --exclude='.wh.*' --no-anchored)
# When two stores are merged the newer tag wins, so tags that must move get the current time.
if $moves_tags; then options+=(--touch); fi
extract_layer --directory "$target" "${options[@]}" registry/docker/registry/v2
rm -f -- "$incoming/$digest.layer"

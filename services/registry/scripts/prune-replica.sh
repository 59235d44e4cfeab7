# Removes $paths, in their order, if the store is still the one that $listing_digest describes.
lock_host
[ "$(list_store | sha256sum)" = "$listing_digest  -" ] || fail "the replica has changed since it was read"

# The list of files is updated first. Otherwise the next apply would restore the pruned files from the cluster image.
if [ -e "$state/registry-files" ]; then
  printf '%s\n' "${paths[@]}" | sort | comm -13 - "$state/registry-files" >"$state/registry-files.new"
  sync_files "$state/registry-files.new"
  mv -f "$state/registry-files.new" "$state/registry-files"
  sync -f -- "$state"
fi
cd -- "$store"
printf '%s\n' "${paths[@]}" | xargs rm -f --
# A replica that once accepted uploads may still have unfinished ones.
find . -type d -name _uploads ! -path '*/_manifests/*' -prune -exec rm -rf --one-file-system -- {} +
find . -mindepth 2 -type d -empty -delete
sync -f .

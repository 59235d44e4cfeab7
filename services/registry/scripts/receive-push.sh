# Standard input is a tar of those of $paths that the store lacks. $dated_paths get the time of the push.
mkdir -p -- "$arrivals"
# A push leaves its folder behind if the host loses power.
find "$arrivals" -maxdepth 1 -name 'push.*' -mtime +0 -exec rm -rf --one-file-system -- {} +
arrival=$(mktemp -d "$arrivals/push.XXXXXX")
trap 'remove_tree "$arrival"' EXIT
tar --extract --no-same-owner --warning=no-timestamp --directory "$arrival"

lock_host
[ -e "$state/registry" ] || fail "this host no longer has a replica of the registry"
for path in "${paths[@]}"; do
  [ -e "$arrival/$path" ] || [ -e "$store/$path" ] || fail "$path did not arrive"
done
for path in "${dated_paths[@]}"; do
  touch --no-create --date "@$pushed_at" -- "$arrival/$path"
done
merge_into_store "$arrival"
for path in "${dated_paths[@]}"; do
  touch --no-create --date "@$pushed_at" -- "$store/$path"
done
sync -f -- "$store"

# The paths are added to the list of files, since a new listing would hide the files that the replica has lost.
{ cat "$state/registry-files" 2>/dev/null || true; printf '%s\n' "${paths[@]}"; } | sort -u >"$state/registry-files.new"
sync_files "$state/registry-files.new"
mv -f "$state/registry-files.new" "$state/registry-files"

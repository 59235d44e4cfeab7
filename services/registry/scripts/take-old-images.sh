# Copies the images of the earlier tool's registry into this host's replica, and changes nothing in that registry.
find_old_registry
[ ${#old_registry[@]} -gt 0 ] || exit 0
old_store=$(readlink -m -- "${old_registry[0]}/docker/registry/v2")
if [ "$old_store" = "$(readlink -m -- "$store")" ] || [ ! -d "$old_store/repositories" ]; then exit 0; fi
arrival=$arrivals/predecessor
trap 'remove_tree "$arrival"' EXIT
remove_tree "$arrival"
mkdir -p -- "$arrival"
link_or_copy "$old_store/blobs" "$arrival"
# The copies of the tags are newer than the image's, so a tag goes on naming what the running pods have.
tar --create --exclude _uploads --directory "$old_store" repositories | tar --extract --touch --directory "$arrival"
merge_into_store "$arrival"
sync -f -- "$store"

[ -z "$note" ] || [ ! -e "$state/layers/$note" ] || exit 0
options=(--no-same-owner --same-permissions --no-overwrite-dir --exclude='.wh.*')
case $part in
  files) options+=(--anchored --exclude=registry --exclude=./registry) ;;
  registry) options+=(--no-anchored registry/docker/registry/v2) deleted=() emptied=() ;;
esac
for path in ${deleted[@]+"${deleted[@]}"}; do remove_tree "$rootfs/$path"; done
for path in ${emptied[@]+"${emptied[@]}"}; do
  for child in "$rootfs/$path"/*; do remove_tree "$child"; done
done
extract_layer --directory "$rootfs" "${options[@]}"
# A power cut must not keep the note and lose the files.
[ -z "$note" ] || { flush && touch "$state/layers/$note"; }
# shellcheck disable=SC2015 # The layer is removed unless both conditions hold.
[ "$keep_above" -gt 0 ] && (($(stat -f -c '%a * %S' -- "$incoming") > keep_above)) || rm -f -- "$incoming/$digest.layer"

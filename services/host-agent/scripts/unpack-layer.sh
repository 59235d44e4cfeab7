[ ! -e "$state/layers/$unpacked_name" ] || exit 0
for path in ${deleted[@]+"${deleted[@]}"}; do remove_tree "$rootfs/$path"; done
for path in ${emptied[@]+"${emptied[@]}"}; do
  for child in "$rootfs/$path"/*; do remove_tree "$child"; done
done
options=(--no-same-owner --same-permissions --no-overwrite-dir --exclude='.wh.*')
if $gzip; then options+=(--gzip); fi
if ! $with_registry; then options+=(--anchored --exclude=registry --exclude=./registry); fi
tar --extract --directory "$rootfs" "${options[@]}" <"$incoming/$digest.layer"
touch "$state/layers/$unpacked_name"
rm -f -- "$incoming/$digest.layer"

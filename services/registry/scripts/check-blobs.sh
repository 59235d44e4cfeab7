# Prints each blob in $paths that the store has with the right content.
for path in "${paths[@]}"; do
  folder=${path%/data}
  if [ -f "$store/$path" ] && [ "$(sha256sum <"$store/$path")" = "${folder##*/}  -" ]; then echo "$path"; fi
done

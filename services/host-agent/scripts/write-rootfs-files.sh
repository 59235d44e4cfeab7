# $files holds a path, a mode and base64 content for each file.
set -- ${files[@]+"${files[@]}"}
while [ $# -gt 0 ]; do
  target=$rootfs/$1
  mkdir -p -- "$(dirname -- "$target")"
  (umask 077 && printf '%s' "$3" | base64 -d >"$target.slipway-new")
  chmod "$2" -- "$target.slipway-new"
  mv -fT -- "$target.slipway-new" "$target"
  shift 3
done
remove_tree "$incoming"

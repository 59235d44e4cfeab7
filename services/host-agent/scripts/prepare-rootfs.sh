claim rootfs "$(dirname -- "$rootfs")"
# A power cut may have lost files that were unpacked just before it, and layers of two images must not mix.
source_of_files="$image_digest $(</proc/sys/kernel/random/boot_id)"
if ! grep -qsFx "$source_of_files" "$state/layers/source"; then
  if [ -e "$state/layers/source" ] && ! grep -q "^$image_digest " "$state/layers/source"; then
    remove_tree "$rootfs"
    remove_tree "$originals"
  fi
  rm -rf "$state/layers"
fi
if [ -e "$state/joined" ] && [ ! -d "$rootfs/scripts" ]; then rm -rf "$state/layers"; fi
mkdir -p -- "$rootfs" "$state/layers"
# Configs and rendered templates may hold secrets.
chmod 700 -- "$rootfs"
echo "$source_of_files" >"$state/layers/source"

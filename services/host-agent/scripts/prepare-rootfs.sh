claim rootfs "${rootfs%/*}"
note=$(claim_note rootfs "${rootfs%/*}")
# Layers are unpacked over the Configs and rendered templates, which are then written again.
copy_aside_edited "$rootfs"
forget_files "$rootfs"
# A power cut may have lost files that were unpacked just before it, and layers of two images must not mix.
source_of_files="$image_digest $(</proc/sys/kernel/random/boot_id)"
if ! grep -qsFx "$source_of_files" "$state/layers/source"; then
  if [ -e "$state/layers/source" ] && ! grep -q "^$image_digest " "$state/layers/source"; then
    # A fully unpacked image is kept in $previous, as hard links where possible. It replaces the image kept before.
    if [ -e "$state/image" ]; then
      remove_tree "$previous"
      (umask 077 && mkdir -- "$previous")
      for entry in "$rootfs"/*; do
        case ${entry##*/} in registry | certs | lost+found) ;; *) link_or_copy "$entry" "$previous" ;; esac
      done
    fi
    rm -f "$state/image" "$incoming"/*.layer "$incoming"/partial.*
    note_later_disks "$note"
    for entry in "$rootfs"/* "$rootfs"/etc/*; do
      case ${entry#"$rootfs"/} in
        # Running services read these paths, and a host must be able to leave even if the new files never arrive.
        registry | certs | scripts | etc | etc/registry_htpasswd | etc/slipway-proxy.cfg) [ ! -e "$state/kube" ] || continue ;;
        lost+found) continue ;;
      esac
      # The registry may have a disk of its own.
      if [ "$entry" = "$rootfs/registry" ]; then sweep "$note" "$entry"; else remove_tree "$entry"; fi
    done
    remove_tree "$originals"
  fi
  rm -rf "$state/layers"
fi
if [ -e "$state/joined" ] && [ ! -d "$rootfs/scripts" ]; then rm -rf "$state/layers"; fi
mkdir -p "$state/layers"
# Configs and rendered templates may hold secrets.
make_private "$rootfs"
echo "$source_of_files" >"$state/layers/source"

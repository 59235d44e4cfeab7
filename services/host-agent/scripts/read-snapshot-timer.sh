# If this host's timer writes unencrypted snapshots to a folder that the user chose, prints that folder.
# The settings come from the quoted assignments at the top of the timer's script, which every release has written.
print_unencrypted_snapshot_folder() (
  folder='' recipients=()
  [ -e "$state/snapshots/take.sh" ] || exit 0
  eval "$(grep -E "^(folder='|recipients=\()" "$state/snapshots/take.sh")"
  rootfs=$(sed -n 's/^rootfs=//p' "$state/owner")
  [ ${#recipients[@]} -gt 0 ] || [ "$folder" = "${rootfs%/*}/snapshots" ] || printf %s "$folder"
)

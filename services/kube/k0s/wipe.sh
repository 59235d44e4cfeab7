# Undoes k0s's work, and leaves the program in place.
wipe_k0s() {
  begin_wipe
  if command -v k0s >/dev/null && systemctl cat "k0s$(k0s_role)" >/dev/null 2>&1; then
    if k0s status >/dev/null 2>&1; then k0s stop; fi
    # `k0s status` fails for a unit in a crash loop, and systemd would restart that unit during the reset.
    systemctl stop "k0s$(k0s_role)"
    # Before 1.29.11, 1.30.7 and 1.31.3, k0s deletes the files of a volume that it could not unmount.
    unmount_below /var/lib/k0s
    unmount_below /run/k0s
    k0s reset "--cri-socket=remote:$(cri_socket)"
  fi
  restore_network
  remove_node_files
}

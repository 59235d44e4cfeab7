#!/bin/bash
# Removes what containerd.sh installed, with its containers and images.
part=containerd
. "$(dirname -- "$0")/ledger.sh"
. "$rootfs/scripts/units.sh"

[ -d "$ledger" ] || exec bash "$rootfs/scripts/restore-host.sh"

# Containers and their shims are made to outlive containerd, so stopping it is not enough.
if [ -e "$ledger/unit" ]; then
  name=$(<"$ledger/name")
  if [ "$name" = containerd ] && [ -d /var/lib/containerd/io.containerd.runtime.v2.task/moby ]; then
    fail "Docker has since come to use this containerd, and would lose its data; uninstall Docker and remove /var/lib/containerd/io.containerd.runtime.v2.task/moby first"
  fi
  stop_unit
  for state in "/run/$name/runc"/*/*/; do
    "$home/bin/runc" --root "$(dirname -- "$state")" delete --force "$(basename -- "$state")" || true
  done
  end_leftovers "$name"
fi
uninstall_part
bash "$rootfs/scripts/restore-host.sh"

#!/bin/bash
# Removes what containerd.sh installed, with its containers and images.
part=containerd
. "$(dirname -- "$0")/ledger.sh"
. "$rootfs/scripts/units.sh"

[ -d "$ledger" ] || exit 0

# Containers and their shims are made to outlive containerd, so stopping it is not enough.
if [ -e "$ledger/unit" ]; then
  name=$(<"$ledger/name")
  stop_unit
  for state in "/run/$name/runc"/*/*/; do
    "$home/bin/runc" --root "$(dirname -- "$state")" delete --force "$(basename -- "$state")" || true
  done
  shims_ended() {
    local shims
    shims=$(grep -lsE ":/system\.slice/$name\.service\$" /proc/[0-9]*/cgroup | cut -d/ -f3 || true)
    [ -n "$shims" ] || return 0
    kill -KILL $shims 2>/dev/null
    return 1
  }
  within 30 shims_ended || fail "containerd's shims did not end"
fi
uninstall_part

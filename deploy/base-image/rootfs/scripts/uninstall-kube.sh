#!/bin/bash
# Removes what init-kube.sh installed. The node has already been reset.
part=kube
. "$(dirname -- "$0")/ledger.sh"
. "$rootfs/scripts/units.sh"

[ -d "$ledger" ] || exit 0

stop_unit
# The kubelet leaves its slice behind, and on cgroup v1 also folders that systemd knows nothing of.
if systemctl is-active --quiet kubepods.slice; then systemctl stop kubepods.slice; fi
for cgroup in /sys/fs/cgroup/{,*/}kubepods{,.slice}; do
  if [ -d "$cgroup" ]; then find "$cgroup" -depth -type d -delete 2>/dev/null || true; fi
done
rm -rf /run/systemd/{transient,system.control}/kubepods*.slice{,.d}
uninstall_part

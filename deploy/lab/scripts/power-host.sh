#!/bin/bash
# power-host.sh CGROUP...: a host's power supply. It runs in the switch, from the host's folder, and boots the host
# again whenever its init exits, which is how a reboot looks without CAP_SYS_BOOT.
set -euo pipefail
scripts=$(dirname -- "$0")
for cgroup; do echo $$ >"$cgroup/power/cgroup.procs"; done
exec 3</proc/self/ns/net

while :; do
  rm -f reached-init
  unshare --net --mount --uts --ipc --pid --fork --kill-child bash "$scripts/boot-host.sh" join "$@" || true
  [ -e reached-init ] || exit 1
  ip link delete "$LAB_NAME" 2>/dev/null || true
  for cgroup; do find "$cgroup/machine" -mindepth 1 -depth -type d -delete || true; done
  # Without the pause, an init that dies at once would keep a processor busy.
  sleep 1
done

#!/bin/bash
# plug-in.sh CGROUP... -- COMMAND...: gives a VM its tap, and runs the command in the VM's cgroup. It runs in the switch.
set -euo pipefail
while [ "$1" != -- ]; do
  echo $$ >"$1/cgroup.procs"
  shift
done
shift
ip tuntap add "$LAB_NAME" mode tap
ip neighbour replace "$LAB_ADDRESS" lladdr "$LAB_MAC" dev switch nud permanent
ip link set "$LAB_NAME" master switch up
exec setpriv --bounding-set "$LAB_DROPPED_CAPABILITIES" "$@"

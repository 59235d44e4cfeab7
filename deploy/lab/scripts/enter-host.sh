#!/bin/bash
# enter-host.sh INIT_PID CAPABILITIES CGROUP... -- NAME=VALUE... COMMAND...: runs a command under the same limits as the host's init.
set -euo pipefail
init=$1 dropped=$2
shift 2
while [ "$1" != -- ]; do
  # cgroup v2 allows processes only in leaves.
  if [ -d "$1/init.scope" ]; then echo $$ >"$1/init.scope/cgroup.procs"; else echo $$ >"$1/cgroup.procs"; fi
  shift
done
shift
exec nsenter --target "$init" --mount --uts --ipc --net --pid --cgroup --root --wd \
  /usr/bin/setpriv --bounding-set "$dropped" /usr/bin/env -i "$@"

#!/bin/bash
# Removes what docker.sh installed, with its containers and images.
part=docker
. "$(dirname -- "$0")/ledger.sh"
. "$rootfs/scripts/units.sh"

if [ -e "$ledger/unit" ]; then
  docker ps --all --quiet | xargs -r docker rm --force >/dev/null || true
  stop_unit
  end_leftovers docker
fi
[ ! -d "$ledger" ] || uninstall_part
bash "$rootfs/scripts/restore-host.sh"

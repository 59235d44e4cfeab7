#!/bin/bash
# Removes what docker.sh installed, with its containers and images.
part=docker
# shellcheck source=deploy/base-image/rootfs/scripts/ledger.sh
. "$(dirname -- "$0")/ledger.sh"
# shellcheck source=deploy/base-image/rootfs/scripts/units.sh
. "$rootfs/scripts/units.sh"

if [ -e "$ledger/unit" ]; then
  docker ps --all --quiet | xargs -r docker rm --force >/dev/null || true
  stop_unit
  end_leftovers docker
fi
[ ! -d "$ledger" ] || uninstall_part
bash "$rootfs/scripts/restore-host.sh"

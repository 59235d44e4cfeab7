#!/bin/bash
# Removes what init-registry.sh installed. The folder that it served stays.
part=registry
. "$(dirname -- "$0")/ledger.sh"
. "$rootfs/scripts/units.sh"

[ -d "$ledger" ] || exit 0
uninstall_part

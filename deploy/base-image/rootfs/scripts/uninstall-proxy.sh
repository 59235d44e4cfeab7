#!/bin/bash
# Removes what init-proxy.sh installed.
part=proxy
. "$(dirname -- "$0")/ledger.sh"
. "$rootfs/scripts/units.sh"

[ -d "$ledger" ] || exit 0
uninstall_part

#!/bin/bash
# init-proxy.sh CONFIG: runs HAProxy with this configuration, and returns when it listens.
part=proxy
. "$(dirname -- "$0")/ledger.sh"
. "$rootfs/scripts/units.sh"

[ $# = 1 ] || fail "usage: init-proxy.sh CONFIG"
config=$1 unit=slipway-proxy

# The configuration is checked first, so that a bad file never replaces a working one.
problems=$("$rootfs/libexec/proxy/haproxy" -c -f "$config" 2>&1) ||
  fail "HAProxy refuses $config: $problems"

place_folder "$rootfs/libexec/proxy"
place "$config" "$home/haproxy.cfg" 644
fill "$rootfs/etc/proxy.service" "HOME=$home" | install_unit "$unit"
mapfile -t addresses < <(awk '$1 == "bind" { print $2 }' "$config")

# The master process holds the sockets for a moment too, but only a worker serves them.
workers() {
  local master
  master=$(main_pid "$unit")
  for process in $(listeners "$1"); do
    if grep -qsx "PPid:[[:space:]]*$master" "/proc/$process/status"; then echo "$process"; fi
  done
}

old_workers=
new_worker_listens() {
  local address
  for address in "${addresses[@]}"; do
    # shellcheck disable=SC2143 # With pipefail, grep -q could fail the pipeline by ending early.
    [ -n "$(workers "$address" | grep -vxF "${old_workers:-none}")" ] || return 1
  done
}

# The new worker inherits the sockets and the old one finishes its connections, so none is dropped.
# HAProxy ignores the signal while it is still busy with an earlier one.
reload() {
  systemctl reload "$unit" && within 5 new_worker_listens
}

files=$(fingerprint "$home" "/etc/systemd/system/$unit.service")
if ! systemctl is-active --quiet "$unit"; then
  systemctl restart "$unit" || fail_unit "$unit" "HAProxy did not start"
elif ! runs_with "$unit" "$files"; then
  old_workers=$(for address in "${addresses[@]}"; do workers "$address"; done)
  within 15 reload || fail_unit "$unit" "HAProxy did not take the new configuration"
fi
within 30 new_worker_listens || fail_unit "$unit" "HAProxy does not listen on ${addresses[*]}"
mark_running "$files"

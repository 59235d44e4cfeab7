#!/bin/bash
# init-registry.sh PORT FOLDER DOMAIN: serves the folder as a registry, and returns when it listens.
part=registry
. "$(dirname -- "$0")/ledger.sh"
. "$rootfs/scripts/units.sh"

[ $# = 3 ] || fail "usage: init-registry.sh PORT FOLDER DOMAIN"
port=$1 folder=$2 domain=$3 unit=slipway-registry
# The registry listens on one address only, because the node-local proxy holds the same port on 127.0.0.1.
if [[ ${HostIP:?} == *:* ]]; then address=[$HostIP]:$port; else address=$HostIP:$port; fi

place "$rootfs/libexec/registry" "$home/registry" 755
settings=$(fill "$rootfs/etc/registry.yml" "FOLDER=${folder//\'/\'\'}" "ADDRESS=$address")
if [ -e "$rootfs/certs/$domain.crt" ]; then
  place "$rootfs/certs/$domain.crt" "$home/tls.crt" 644
  place "$rootfs/certs/$domain.key" "$home/tls.key" 600
  settings+=$'\n'"  tls: { certificate: $home/tls.crt, key: $home/tls.key }"
else
  rm -f "$home/tls.crt" "$home/tls.key"
fi
if [ -e "$rootfs/etc/registry_htpasswd" ]; then
  place "$rootfs/etc/registry_htpasswd" "$home/htpasswd" 600
  settings+=$'\n'"auth: { htpasswd: { realm: registry, path: $home/htpasswd } }"
else
  rm -f "$home/htpasswd"
fi
place_text "$home/config.yml" 644 <<<"$settings"
fill "$rootfs/etc/registry.service" "HOME=$home" | install_unit "$unit"

listens() {
  listeners "$address" | grep -qxF "$(main_pid "$unit")"
}

files=$(fingerprint "$home" "/etc/systemd/system/$unit.service")
runs_with "$unit" "$files" || systemctl restart "$unit"
within 30 listens || fail_unit "$unit" "the registry does not listen on $address"
mark_running "$files"

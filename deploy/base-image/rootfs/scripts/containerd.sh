#!/bin/bash
# Installs containerd, runc and the CNI plugins, and returns when containerd answers.
part=containerd
. "$(dirname -- "$0")/ledger.sh"
. "$rootfs/scripts/units.sh"

# shellcheck disable=SC2010,SC2143 # The test only asks whether there is any other name.
owner_has_containerd() {
  command -v containerd >/dev/null || systemctl cat containerd >/dev/null 2>&1 ||
    [ -n "$(ls -A /var/lib/containerd 2>/dev/null | grep -vxF lost+found)" ]
}

# The owner's containerd is left alone. The image's then runs beside it, with a unit, socket and folders of its own.
if [ ! -s "$ledger/name" ]; then
  mkdir -p "$ledger"
  if owner_has_containerd; then echo slipway-containerd; else echo containerd; fi >"$ledger/name.new"
  sync_files "$ledger/name.new"
  mv "$ledger/name.new" "$ledger/name"
fi
name=$(<"$ledger/name")
socket=/run/$name/containerd.sock

# containerd creates these folders by itself.
note "/var/lib/$name" "/run/$name"
. "$rootfs/scripts/runtime-files.sh"
if [ "$name" = containerd ]; then
  for program in containerd ctr; do
    note "/usr/bin/$program"
    ln -sfn "$home/bin/$program" "/usr/bin/$program"
  done
fi

if [ "${CgroupDriver:-systemd}" = systemd ]; then systemd_cgroup=true; else systemd_cgroup=false; fi
fill "$rootfs/etc/containerd.toml" "NAME=$name" "REGISTRY=${RegistryURL:-sea.hub:5000}" \
  "SYSTEMD_CGROUP=$systemd_cgroup" | place_text "/etc/$name/config.toml" 644
echo "$socket" | place_text /etc/sealerio/cri/socket-path 644
fill "$rootfs/etc/containerd.service" "NAME=$name" "HOME=$home" | install_unit "$name"

answers() {
  "$home/bin/ctr" --address "$socket" --connect-timeout 2s plugins list id==cri 2>/dev/null | grep -qw ok
}

files=$(fingerprint "$home" "/etc/$name/config.toml" "/etc/systemd/system/$name.service")
# Containers keep running through a restart.
runs_with "$name" "$files" || systemctl restart "$name" || fail_unit "$name" "containerd did not start"
within 60 answers || fail_unit "$name" "containerd's CRI plugin does not answer"
mark_running "$files"

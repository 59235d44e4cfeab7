#!/bin/bash
# Installs Docker and the CNI plugins, and returns when Docker answers.
part=docker
# shellcheck source=deploy/base-image/rootfs/scripts/ledger.sh
. "$(dirname -- "$0")/ledger.sh"
# shellcheck source=deploy/base-image/rootfs/scripts/units.sh
. "$rootfs/scripts/units.sh"

[ -d "$ledger" ] || ! command -v dockerd >/dev/null || fail "this host has a Docker of its own, and the image brings one"

# Docker and the kubelet's dockershim write these paths by themselves.
note /var/lib/docker /var/lib/dockershim /run/docker /run/docker.sock /run/docker.pid /run/dockershim.sock \
  /etc/docker/key.json /opt/containerd /usr/bin/docker
# shellcheck source=deploy/base-image/rootfs/scripts/runtime-files.sh
. "$rootfs/scripts/runtime-files.sh"
ln -sfn "$home/bin/docker" /usr/bin/docker

fill "$rootfs/etc/daemon.json" "DRIVER=${CgroupDriver:-systemd}" "REGISTRY=${RegistryURL:-sea.hub:5000}" |
  place_text /etc/docker/daemon.json 644
fill "$rootfs/etc/docker.service" "HOME=$home" | install_unit docker

files=$(fingerprint "$home" /etc/docker/daemon.json /etc/systemd/system/docker.service)
runs_with docker "$files" || systemctl restart docker || fail_unit docker "Docker did not start"
within 60 docker info >/dev/null || fail_unit docker "Docker does not answer"
mark_running "$files"

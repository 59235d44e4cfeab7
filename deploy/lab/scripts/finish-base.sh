#!/bin/bash
# finish-base.sh ROOT legacy|nft shared|own: turns a fresh Debian into the root that lab hosts start from.
# The last argument says whether a host shares the machine's kernel or boots its own.
set -euo pipefail
umask 022
cd -- "$1"
[ "$PWD" != / ]

mask() {
  local unit
  for unit; do ln -sf /dev/null "etc/systemd/system/$unit"; done
}

# Nobody logs in at a console, and a timer would start work in the middle of a test.
mask getty.target console-getty.service timers.target e2scrub_reap.service
mkdir -p etc/systemd/journald.conf.d etc/systemd/system.conf.d
if [ "$3" = shared ]; then
  # These units would act on the machine's kernel.
  mask systemd-udevd.service systemd-udev-trigger.service systemd-modules-load.service modprobe@.service \
    systemd-binfmt.service proc-sys-fs-binfmt_misc.{mount,automount} sys-kernel-{config,debug,tracing}.mount \
    sys-fs-fuse-connections.mount dev-hugepages.mount systemd-{pstore,random-seed,remount-fs}.service \
    systemd-journald-audit.socket
  printf '[Journal]\nReadKMsg=no\nSystemMaxUse=64M\n' >etc/systemd/journald.conf.d/lab.conf
  printf '[Manager]\nDefaultTimeoutStopSec=10s\n' >etc/systemd/system.conf.d/lab.conf
else
  # Under emulation, these units take many seconds to rebuild caches that are current, and systemd's limits are too short.
  mask ldconfig.service systemd-{hwdb,journal-catalog}-update.service
  printf '[Manager]\nDefaultTimeoutStartSec=10min\nDefaultDeviceTimeoutSec=10min\n' >etc/systemd/system.conf.d/lab.conf
fi
printf 'PermitRootLogin yes\nPasswordAuthentication yes\nHostKey /etc/ssh/ssh_host_ed25519_key\n' >etc/ssh/sshd_config.d/lab.conf

for firewall in iptables ip6tables; do chroot . update-alternatives --quiet --set "$firewall" "/usr/sbin/$firewall-$2"; done

# Their packages enable these units, but whether a host runs them depends on its kind.
for unit in firewalld.service systemd-resolved.service; do
  if [ -e "usr/lib/systemd/system/$unit" ]; then chroot . systemctl --quiet disable "$unit"; fi
done

# Each host makes its own at its first boot.
rm -f etc/ssh/ssh_host_* etc/resolv.conf var/lib/dbus/machine-id

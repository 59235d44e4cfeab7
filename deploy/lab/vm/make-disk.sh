#!/bin/bash
# Makes a kernel, an initrd and a disk in /out from the root in /target. It runs in a chroot of another copy of that
# root, for its tools, and needs no mount or loop device. The lab's own files for the VM are in /lab.
# Both copies are hard links to the cached root, so a file may be added or replaced here, but never written to.
set -euo pipefail
umask 022
[ -d /target/boot ]

root_mib=16384 swap_mib=512 sectors_per_mib=2048

make_initrd() {
  local kernel=(/boot/vmlinuz-*) number module
  cp "${kernel[0]}" /out/kernel
  mkdir -p /initrd/{bin,dev,modules,proc,root,sys}
  cp /usr/bin/busybox /initrd/bin
  install -m 755 /lab/init.sh /initrd/init
  # The numbers keep each module after the ones that it needs.
  modprobe --set-version "${kernel[0]#*vmlinuz-}" --show-depends --all virtio_pci virtio_blk virtio_console qemu_fw_cfg ext4 |
    awk '$1 == "insmod" && !seen[$2]++ { print 100 + NR, $2 }' |
    while read -r number module; do busybox xzcat "$module" >"/initrd/modules/$number.ko"; done
  (cd /initrd && find . | busybox cpio -o -H newc) >/out/initrd
}

finish_root() {
  local swap_uuid=$1
  rm -f /target/etc/fstab
  printf '/dev/vda1 / ext4 errors=remount-ro 0 1\nUUID=%s none swap sw 0 0\n' "$swap_uuid" >/target/etc/fstab
  install -D -m 755 /lab/exec-agent.pl /target/usr/local/lib/lab/exec-agent.pl
  install -m 644 /lab/lab-exec.service /target/etc/systemd/system
  systemctl --root /target --quiet enable lab-exec.service systemd-networkd.service
  # These profiles confine nothing, and compiling them takes much of an emulated boot.
  grep -lZ --directories=skip 'flags=(unconfined)' /target/etc/apparmor.d/* | xargs -0 rm
}

make_disk() {
  local swap_uuid=$1 swap_start_mib=$((1 + root_mib))
  truncate --size "$((swap_start_mib + swap_mib + 1))M" /out/disk
  sfdisk --quiet --label gpt /out/disk <<END
$sectors_per_mib,${root_mib}MiB,linux
$((swap_start_mib * sectors_per_mib)),${swap_mib}MiB,swap
END
  mke2fs -q -t ext4 -d /target -E "offset=$((1 << 20)),nodiscard,assume_storage_prezeroed=1" /out/disk "${root_mib}M"
  mkswap --quiet --uuid "$swap_uuid" --offset "$((swap_start_mib << 20))" /out/disk "$((swap_mib << 10))"
}

swap_uuid=$(systemd-id128 new --uuid)
make_initrd
finish_root "$swap_uuid"
make_disk "$swap_uuid"

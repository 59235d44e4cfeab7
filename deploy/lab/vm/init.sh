#!/bin/busybox sh
# shellcheck shell=dash
# Process 1 of a VM, until it becomes systemd. Debian's own initrd would add most of a minute under emulation.
set -eu
export PATH=/usr/sbin:/usr/bin:/bin
busybox mount -t devtmpfs devtmpfs /dev
busybox mount -t proc proc /proc
busybox mount -t sysfs sysfs /sys
for module in /modules/*; do busybox insmod "$module"; done
until [ -b /dev/vda1 ]; do busybox sleep 0.1; done
busybox mount -t ext4 /dev/vda1 /root
for folder in dev proc sys; do busybox mount --move "/$folder" "/root/$folder"; done

installed=/root/usr/local/lib/lab/installed
if [ ! -e "$installed" ]; then
  busybox chroot /root /usr/bin/bash -c "$(busybox cat /root/sys/firmware/qemu_fw_cfg/by_name/opt/lab/first-boot/raw)"
  # A power cut must not leave the marker without the files that it stands for.
  busybox sync
  : >"$installed"
  busybox sync
fi
exec busybox switch_root /root /sbin/init

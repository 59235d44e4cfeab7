#!/bin/bash
# Process 1 of a lab host, until it becomes systemd. It starts in the host's folder, in new namespaces, with the
# switch's network namespace on descriptor 3.
set -euo pipefail
umask 022
[ $$ = 1 ] || { echo "boot-host.sh must run in a new process namespace" >&2; exit 1; }

if [ "$1" = join ]; then
  for cgroup in "${@:2}"; do echo 0 >"$cgroup/machine/cgroup.procs"; done
  exec unshare --cgroup bash "$0" boot
fi

plug_in() {
  local switch=/proc/self/fd/3
  ip link set lo up
  ip link add eth0 address "$LAB_MAC" type veth peer name "$LAB_NAME" netns "$switch"
  ip address add "$LAB_ADDRESS/$LAB_PREFIX" dev eth0
  ip link set eth0 up
  ip route add default via "$LAB_GATEWAY"
  # With fixed neighbours no ARP request fails, so packets for a stopped host vanish without an error.
  awk '{ print "neighbour add", $1, "lladdr", $2, "dev eth0 nud permanent" }' <<<"$LAB_NEIGHBOURS" | ip -batch -
  nsenter --net="$switch" ip neighbour replace "$LAB_ADDRESS" lladdr "$LAB_MAC" dev switch nud permanent
  nsenter --net="$switch" ip link set "$LAB_NAME" master switch up
}

mount_disk() {
  # The paths are relative, because overlay's options cannot hold a comma or a colon.
  mount -t overlay overlay -o lowerdir=base,upperdir=upper,workdir=work root
  # containerd's overlays cannot sit on another overlay.
  mount --bind var root/var
  mount -t tmpfs -o mode=755,nosuid,nodev tmpfs root/run
}

# Each bind mount stands for a partition: it starts with what the folder held, and with the lost+found that mkfs makes.
# A folder that is a mount on every host only gets the options.
mount_partitions() {
  local folder options partition
  while read -r folder options && [ -n "$folder" ]; do
    if mountpoint -q "root$folder"; then
      mount -o "remount,bind,$options" "root$folder"
      continue
    fi
    partition=partitions/${folder//\//-}
    if [ ! -e installed ]; then
      mkdir -p partitions "root$folder"
      cp -aT "root$folder" "$partition"
      install -d -m 700 "$partition/lost+found"
    fi
    mount --bind -o "$options" "$partition" "root$folder"
  done <<<"$LAB_MOUNTS"
}

mount_devices() {
  local device name major minor
  mount -t tmpfs -o mode=755,nosuid,size=16m tmpfs root/dev
  for device in null:1:3 zero:1:5 full:1:7 random:1:8 urandom:1:9 tty:5:0; do
    IFS=: read -r name major minor <<<"$device"
    mknod -m 666 "root/dev/$name" c "$major" "$minor"
  done
  mknod -m 400 root/dev/kmsg c 1 11
  mkdir root/dev/pts root/dev/shm
  mount -t devpts -o newinstance,ptmxmode=0666,mode=620,gid=5 devpts root/dev/pts
  mount -t tmpfs -o mode=1777,nosuid,nodev tmpfs root/dev/shm
  ln -s pts/ptmx root/dev/ptmx
}

# pretend PATH CONTENT: mounts a plain file in place of one of the kernel's.
pretend() {
  local file=root/run/lab/${1//\//-}
  [ -e "root/proc/$1" ] || return 0
  echo "$2" >"$file"
  mount --bind "$file" "root/proc/$1"
}

mount_proc() {
  local part
  mount -t proc -o nosuid,nodev,noexec proc root/proc
  for part in sys irq bus fs acpi scsi; do
    if [ -e "root/proc/$part" ]; then mount --bind -o ro "root/proc/$part" "root/proc/$part"; fi
  done
  mount --bind root/proc/sys/net root/proc/sys/net
  mount -o remount,bind,rw root/proc/sys/net
  mkdir root/run/lab
  # The kubelet insists on these values, which would hold for the whole machine.
  pretend sys/vm/overcommit_memory 1
  pretend sys/vm/panic_on_oom 0
  pretend sys/kernel/panic 10
  pretend sys/kernel/panic_on_oops 1
  pretend sys/kernel/keys/root_maxkeys 1000000
  pretend sys/kernel/keys/root_maxbytes 25000000
  pretend sys/kernel/random/boot_id "$(</proc/sys/kernel/random/uuid)"
  pretend swaps "Filename Type Size Used Priority"
  pretend sysrq-trigger ""
}

mount_sys() {
  local type options folder controller
  mount -t sysfs -o ro,nosuid,nodev,noexec sysfs root/sys
  if [ "$LAB_HIERARCHIES" != "cgroup2 rw /sys/fs/cgroup" ]; then
    mount -t tmpfs -o mode=755,nosuid,nodev,noexec tmpfs root/sys/fs/cgroup
  fi
  while read -r type options folder; do
    mkdir -p "root$folder"
    mount -t "$type" -o "$options" "$type" "root$folder"
    if [[ $folder == *,* ]]; then
      for controller in $(basename "$folder" | tr , ' '); do ln -s "${folder##*/}" "root/sys/fs/cgroup/$controller"; done
    fi
  done <<<"$LAB_HIERARCHIES"
}

plug_in
mount_disk
mount_devices
mount_partitions
mount_proc
mount_sys
echo "$LAB_NAME" >/proc/sys/kernel/hostname
if [ ! -e installed ]; then
  read -ra steps <<<"$LAB_SET_UP"
  chroot root bash -c "$(<"$(dirname -- "$0")/set-up-host.sh")" set-up-host.sh "${steps[@]}"
  touch installed
fi
touch reached-init

cd root
mkdir run/lab/old-root
pivot_root . run/lab/old-root
cd /
hash -r
umount --lazy /run/lab/old-root
rmdir /run/lab/old-root
# Mounts become shared only now, so that no mount of the host can reach the machine.
mount --make-rshared /
# A table shows in iptables-save only once it has been used. Using each now keeps the listing stable.
for table in filter nat mangle; do
  for firewall in iptables ip6tables; do "$firewall" -t "$table" -S >/dev/null 2>&1 || true; done
done
exec setpriv --bounding-set "$LAB_DROPPED_CAPABILITIES" env -i container=lab /sbin/init 3<&- </dev/null >/dev/null 2>&1

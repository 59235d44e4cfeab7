import { quoteAll } from "../../lib/shell.js";

export const ROOTFS = "/var/lib/sealer/data/lab/rootfs";

/** A script that gives each folder a mount of its own, as a new ext4 disk looks, with one file of the owner's on it. */
export const mountDisks = (folders: string[]): string => `set -e
  for folder in ${quoteAll(folders)}; do
    disk=$(mkdir -p /var/disks && mktemp -d /var/disks/XXXXXX)
    chmod 755 "$disk"; mkdir -m 700 "$disk/lost+found"; echo mine >"$disk/.owner"
    mkdir -p "$folder"; mount --bind "$disk" "$folder"
  done`;

/** A script that prints the mounts of those disks, and what is on them. */
export const LIST_DISKS = `findmnt -rno TARGET,FSROOT | grep /disks/ | sort; find /var/disks -printf '%p %m %u\\n' | sort`;

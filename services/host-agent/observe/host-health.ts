import { changedSettings, openedSettings, parseKubeletConfig } from "../../../lib/cluster/kubelet-edits.js";
import type { DiskUse, HostHealth } from "../../../lib/contracts/types.js";

/** Several folders may share a file system, which is then listed under the first of them. */
function parseDisks(lines: string[]): DiskUse[] {
  const disks = new Map<string, DiskUse>();
  for (const line of lines) {
    const [id, ...words] = line.split(" ");
    const [blockSize = 0, blocks = 0, unused = 0, available = 0, inodes = 0, freeInodes = 0] = words.map(Number);
    const use = { usedBytes: (blocks - unused) * blockSize, freeBytes: available * blockSize, inodes, freeInodes };
    // Some kinds of file system have no id, so the size helps to tell them apart.
    const key = `${id} ${blocks}`;
    if (!disks.has(key)) disks.set(key, { folder: words.slice(6).join(" "), ...use });
  }
  return [...disks.values()];
}

/** Reads what health.sh has printed. Of the kubelet's settings, only the names leave the host agent. */
export function parseHostHealth(all: (name: string) => string[]): HostHealth {
  const has = (name: string): boolean => all(name).length > 0;
  const [written, present] = ["written-kubelet-config", "kubelet-config"].map((name) =>
    parseKubeletConfig(Buffer.from(all(name)[0] ?? "", "base64").toString()),
  );
  const [snapshotAge] = all("snapshot-age");
  return {
    missingFiles: all("missing-file"),
    handEditedFiles: all("hand-edited-file").sort(),
    changedKubeletSettings: written && present ? changedSettings(written, present) : [],
    openedKubeletSettings: written && present ? openedSettings(written, present) : [],
    hasUnreadableKubeletConfig: written !== undefined && !present,
    stoppedComponents: all("stopped-component"),
    disks: parseDisks(all("disk")),
    adopted: has("adopted"),
    disabledUnits: all("disabled-unit"),
    lacksForwarding: has("lacks-forwarding"),
    snapshotAgeSeconds: snapshotAge === undefined ? undefined : Math.max(0, Number(snapshotAge)),
    hardeningFiles: all("hardening-file"),
    lostHardeningFiles: all("lost-hardening-file"),
    snapshotPending: has("snapshot-pending"),
    etcdQuotaBytes: Math.max(0, Number(all("etcd-quota").at(-1)) || 0),
  };
}

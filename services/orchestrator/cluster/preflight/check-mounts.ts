import { distributionOf } from "../../../../lib/cluster/distribution.js";
import { runsEtcd } from "../../../../lib/cluster/external-etcd.js";
import { etcdDataOf } from "../../../../lib/cluster/kubeadm-settings.js";
import type { Mount, Probe, Recipe } from "../../../../lib/contracts/types.js";
import { containerRuntimeOf } from "../../../../lib/hosts/container-runtimes.js";
import type { Findings } from "../findings.js";

/** A folder that a node writes to, and what else it asks of the folder's mount. */
interface FolderUse {
  folder: string;
  /** What is run from the folder, if anything is. */
  programs?: string;
  /** Only some workloads run programs from the folder, so the cluster itself works without them. */
  areProgramsOptional?: boolean;
  holdsOverlays?: boolean;
  /** The Clusterfile setting that moves the folder, if there is one. */
  setting?: string;
}

// The kernel refuses these as an overlay's writable layer.
const NO_OVERLAYS = /^(nfs4?|cifs|smb3|ceph|overlay|ecryptfs|vfat|exfat|9p|fuse\.(sshfs|glusterfs))$/;

export function folderUses(recipe: Recipe, master: boolean): FolderUse[] {
  const { rootfs, hasOptionalScripts, containerRuntime, snapshots } = recipe;
  const usesAge = master && Boolean(snapshots?.recipients.length);
  const everyNode: FolderUse[] = [
    { folder: rootfs, programs: "the image's programs", setting: "spec.dataRoot" },
    { folder: "/var/lib/slipway", ...(usesAge && { programs: "the program that encrypts snapshots" }) },
    { folder: "/usr/bin", programs: "the node's programs" },
    { folder: "/opt/cni/bin", programs: "the CNI plugins" },
    ...(hasOptionalScripts ? [{ folder: "/opt/slipway-image", programs: "the image's services" }] : []),
    // Containers run from overlays, to which the noexec of the folder below does not apply.
    { folder: containerRuntimeOf(recipe).dataFolder, holdsOverlays: containerRuntime !== "docker" },
    distributionOf(recipe).nodeFolder,
    ...["/etc/kubernetes", "/etc/systemd/system", "/var/lib/cni", "/var/log/pods"].map((folder) => ({ folder })),
  ];
  if (!master) return everyNode;
  const etcd = runsEtcd(recipe) ? [{ folder: etcdDataOf(recipe), setting: "etcd.local.dataDir" }] : [];
  return [...everyNode, { folder: `${rootfs}/registry` }, { folder: "/root/.kube" }, ...etcd];
}

interface Fault {
  code: string;
  /** The rest of a sentence that starts with the mount point. */
  state: string;
  repair: string;
  isFatal: boolean;
}

function faultOf(use: FolderUse, { point, fileSystem, options }: Mount, isNode: boolean): Fault | undefined {
  const remount = (option: string, unwanted: string): string =>
    `run \`mount -o remount,${option} ${point}\` and take ${unwanted} out of /etc/fstab`;
  if (options.includes("ro")) {
    return { code: "MOUNT_READ_ONLY", state: "is mounted read-only", repair: remount("rw", "ro"), isFatal: true };
  }
  if (use.programs && options.includes("noexec") && !(isNode && use.areProgramsOptional)) {
    const state = `is mounted noexec, so ${use.programs} cannot run`;
    return { code: "MOUNT_NOEXEC", state, repair: remount("exec", "noexec"), isFatal: !use.areProgramsOptional };
  }
  // A running node shows that its runtime has a snapshotter which suits the folder.
  if (use.holdsOverlays && !isNode && NO_OVERLAYS.test(fileSystem)) {
    const state = `is of type ${fileSystem}, which cannot hold containers' overlays`;
    return { code: "MOUNT_UNFIT", state, repair: `mount ext4 or XFS on ${use.folder}`, isFatal: true };
  }
  return undefined;
}

/** Reports each mount that is unfit for a folder on it. `isNode` is true for a host that has joined already. */
export function checkMounts(host: string, probe: Probe, uses: FolderUse[], isNode: boolean, findings: Findings): void {
  for (const use of uses) {
    const mount = probe.disks.find(({ folder }) => folder === use.folder)?.mount;
    const fault = mount && faultOf(use, mount, isNode);
    if (!mount || !fault) continue;
    const problem = {
      check: "mounts",
      code: fault.code,
      host,
      message:
        mount.point === use.folder
          ? `${mount.point} ${fault.state}`
          : `${mount.point}, which holds ${use.folder}, ${fault.state}`,
      next: use.setting ? `set ${use.setting} to a folder on another mount, or ${fault.repair}` : fault.repair,
    };
    if (fault.isFatal) findings.unfit(problem);
    else findings.warn(problem);
  }
}

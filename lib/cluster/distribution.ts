import type { Recipe } from "../contracts/types.js";

/** How a Kubernetes distribution differs from the others. The kube service holds the steps that install each one. */
export interface Distribution {
  name: "kubeadm" | "k0s";
  /** The value of the image's `cluster-runtime-type` label, which a recipe stores as `clusterRuntime`. */
  label: string;
  /** The systemd units that may run a node. */
  nodeUnits: string[];
  /** The pattern by which journalctl finds the log of those units. */
  logUnit: string;
  /** The TCP ports of a master that only other masters call. */
  peerPorts: number[];
  /** The folder of the node's own data, and the programs that run from it. */
  nodeFolder: { folder: string; programs: string; areProgramsOptional?: boolean };
  /** The distribution does not run on Docker. */
  needsContainerd: boolean;
  /** Nodes may reach the API servers through the image's proxy on loopback. */
  usesApiProxy: boolean;
  /** The settings are kubeadm's documents, which Slipway reads, checks and saves in the cluster's ConfigMaps. */
  usesKubeadmConfig: boolean;
  /** The control plane runs as static pods, so it has images to pull and is upgraded apart from the kubelet. */
  hasStaticPodControlPlane: boolean;
  /** A master can register its Node first, and add its etcd member later without putting quorum at risk. */
  joinsMastersInPhases: boolean;
  /** The distribution issues and renews its certificates without Slipway. */
  managesOwnCertificates: boolean;
  /** The distribution's own tool takes and restores backups, in place of Slipway's backups and snapshots. */
  hasOwnBackupTool: boolean;
  /** Slipway can adopt a cluster that another installer made. */
  canBeAdopted: boolean;
}

const kubeadm: Distribution = {
  name: "kubeadm",
  label: "kubernetes",
  nodeUnits: ["kubelet"],
  logUnit: "kubelet",
  peerPorts: [2379, 2380],
  nodeFolder: { folder: "/var/lib/kubelet", programs: "programs in pods' emptyDir volumes", areProgramsOptional: true },
  needsContainerd: false,
  usesApiProxy: true,
  usesKubeadmConfig: true,
  hasStaticPodControlPlane: true,
  joinsMastersInPhases: true,
  managesOwnCertificates: false,
  hasOwnBackupTool: false,
  canBeAdopted: true,
};

const k0s: Distribution = {
  name: "k0s",
  label: "k0s",
  nodeUnits: ["k0scontroller", "k0sworker"],
  logUnit: "k0s*",
  // k0s's etcd serves its clients on loopback only, and controllers join through port 9443.
  peerPorts: [2380, 9443],
  nodeFolder: { folder: "/var/lib/k0s", programs: "k0s's programs" },
  needsContainerd: true,
  usesApiProxy: false,
  usesKubeadmConfig: false,
  hasStaticPodControlPlane: false,
  joinsMastersInPhases: false,
  managesOwnCertificates: true,
  hasOwnBackupTool: true,
  canBeAdopted: false,
};

export const DISTRIBUTIONS: Record<Distribution["name"], Distribution> = { kubeadm, k0s };

/** Returns undefined for a label that names no supported distribution. */
export const distributionLabelled = (label: string): Distribution | undefined =>
  Object.values(DISTRIBUTIONS).find((distribution) => distribution.label === label);

/** The recipe of an app image names no distribution, and counts as kubeadm's. */
export const distributionOf = ({ clusterRuntime }: Pick<Recipe, "clusterRuntime">): Distribution =>
  distributionLabelled(clusterRuntime) ?? kubeadm;

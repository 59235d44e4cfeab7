import type { Recipe } from "../contracts/types.js";
import { minorOf } from "./kubernetes-version.js";

export type Document = Record<string, unknown>;

export const isDocument = (value: unknown): value is Document =>
  typeof value === "object" && value !== null && !Array.isArray(value);

/** Returns the map under a key, or an empty one. */
export const mapAt = (document: Document, key: string): Document => (isDocument(document[key]) ? document[key] : {});

/** Returns the kubeadm document of a kind, or an empty one. */
export const documentOf = ({ kubeadmDocuments }: Pick<Recipe, "kubeadmDocuments">, kind: string): Document =>
  JSON.parse(kubeadmDocuments[kind] ?? "{}");

export function etcdDataIn(configuration: { etcd?: { local?: { dataDir?: unknown } } } | null): string {
  return String(configuration?.etcd?.local?.dataDir || "/var/lib/etcd");
}

export const etcdDataOf = (recipe: Recipe): string => etcdDataIn(documentOf(recipe, "ClusterConfiguration"));

/** The image's scripts set the container runtime's cgroup driver from this env entry, and the kubelet's must match. */
export const cgroupDriverOf = (env: Record<string, string>): string => env.CgroupDriver ?? "systemd";

// From this minor version on, cgroup v1 needs a setting of the kubelet and a waiver of kubeadm's check.
const FIRST_MINOR_AGAINST_CGROUP_V1 = 35;

export function cgroupV1Support(recipe: Recipe): "by-default" | "by-setting" | "none" {
  if (minorOf(recipe.kubernetesVersion) < FIRST_MINOR_AGAINST_CGROUP_V1) return "by-default";
  return documentOf(recipe, "KubeletConfiguration").failCgroupV1 === false ? "by-setting" : "none";
}

/** The `networking` settings in force. The live ones win, since an adopted cluster has ranges that its file omits. */
export const networkingOf = (recipe: Pick<Recipe, "kubeadmDocuments">, liveSettings: Document): Document => ({
  ...mapAt(documentOf(recipe, "ClusterConfiguration"), "networking"),
  ...mapAt(liveSettings, "networking"),
});

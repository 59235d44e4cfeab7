import type { Recipe } from "../contracts/types.js";

export function etcdDataIn(configuration: { etcd?: { local?: { dataDir?: unknown } } } | null): string {
  return String(configuration?.etcd?.local?.dataDir || "/var/lib/etcd");
}

export function etcdDataOf({ kubeadmDocuments }: Recipe): string {
  return etcdDataIn(JSON.parse(kubeadmDocuments.ClusterConfiguration ?? "{}"));
}

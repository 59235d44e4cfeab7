// A new cluster must start in an empty etcd: on another cluster's keys, it would take that cluster's objects over.
// An interrupted `kubeadm init` leaves keys too, so a marker in etcd says whose they are until it has succeeded.

import type { Entry, EtcdConnection } from "./etcd-connection.js";
import { keysIn } from "./etcd-connection.js";

const markerIn = (prefix: string): string => `${prefix}slipway-install`;

export interface Holdings {
  hasData: boolean;
  /** The id of the cluster whose interrupted `kubeadm init` wrote the data, or empty. */
  interruptedInstall: string;
  marker: Entry | undefined;
}

export async function readHoldings(etcd: EtcdConnection, prefix: string): Promise<Holdings> {
  const has = async (range: Parameters<EtcdConnection["read"]>[0]): Promise<boolean> =>
    (await etcd.read(range, { limit: 1, keysOnly: true })).entries.length > 0;
  const [marker] = (await etcd.read({ key: markerIn(prefix) })).entries;
  // A marker that outlived its install says nothing, since a later run may have finished that install.
  const isInstalled = await has({ key: `${prefix}secrets/kube-system/slipway-state` });
  const [clusterId = ""] = isInstalled ? [] : (marker?.value.toString().split(" ") ?? []);
  return { hasData: await has(keysIn(prefix)), interruptedInstall: clusterId, marker };
}

/**
 * Marks the prefix as this attempt's, and deletes what an earlier attempt for the same cluster has left. Returns false,
 * with nothing changed, if the prefix holds anything else.
 */
export async function claimPrefix(
  etcd: EtcdConnection,
  prefix: string,
  { clusterId, attempt }: { clusterId: string; attempt: string },
): Promise<boolean> {
  const [key, value] = [markerIn(prefix), `${clusterId} ${attempt}`];
  // A lost race changes the marker, which the second look then judges.
  for (let looks = 0; looks < 2; looks++) {
    const { hasData, interruptedInstall, marker } = await readHoldings(etcd, prefix);
    if (hasData && interruptedInstall !== clusterId) return false;
    // Another delivery of the same attempt may be running kubeadm by now.
    if (marker?.value.toString() === value) return true;
    // etcd refuses a transaction that deletes the key which it puts.
    const around = [
      { key: prefix, end: key },
      { key: `${key}\0`, end: keysIn(prefix).end },
    ];
    if (await etcd.changeIf({ key, revision: marker?.revision ?? "0" }, { remove: hasData ? around : [], value }))
      return true;
  }
  return false;
}

export async function removeMarker(etcd: EtcdConnection, prefix: string): Promise<void> {
  const [marker] = (await etcd.read({ key: markerIn(prefix) })).entries;
  if (marker) await etcd.changeIf(marker, { remove: [{ key: marker.key }] });
}

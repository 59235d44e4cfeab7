import { createHash } from "node:crypto";
import { parse } from "yaml";
import type { ControlPlaneBackup } from "../../../lib/contracts/types.js";
import { transient } from "../../../lib/errors/slipway-error.js";
import { type ClusterApi, NOT_FOUND, unlessStatus } from "../access/cluster-api.js";
import { type Gateway, readFiles, readSharedFiles } from "../access/gateway.js";
import { EtcdClient } from "../etcd/etcd-client.js";

const ETCD_MANIFEST = "/etc/kubernetes/manifests/etcd.yaml";
const CHECKSUM_BYTES = 32;
const namespace = "kube-system";

export async function readControlPlaneBackup({ core, gateway }: ClusterApi): Promise<ControlPlaneBackup> {
  const kubeadm = await core.readNamespacedConfigMap({ name: "kubeadm-config", namespace });
  const clusterConfiguration = kubeadm.data?.ClusterConfiguration ?? "";
  const [, minor] = /^kubernetesVersion: v(\d+\.\d+)/m.exec(clusterConfiguration) ?? [];
  const kubelet =
    (await unlessStatus(NOT_FOUND, core.readNamespacedConfigMap({ name: "kubelet-config", namespace }))) ??
    // Its name before 1.24.
    (await core.readNamespacedConfigMap({ name: `kubelet-config-${minor}`, namespace }));
  const etcd = parse((await readFiles(gateway, [ETCD_MANIFEST]))[ETCD_MANIFEST]);
  return {
    files: await readSharedFiles(gateway),
    clusterConfiguration,
    kubeletConfiguration: kubelet.data?.kubelet ?? "",
    etcdImage: etcd.spec.containers[0].image,
  };
}

/** The size, then the snapshot. It throws at the end unless etcd's own checksum holds. */
export async function* streamSnapshot(gateway: Gateway): AsyncGenerator<Uint8Array> {
  const hash = createHash("sha256");
  let last: Buffer | undefined;
  for await (const { blob, remainingBytes } of (await EtcdClient.open(gateway)).snapshot()) {
    if (last) hash.update(last);
    else {
      const size = Buffer.alloc(8);
      size.writeBigUInt64BE(BigInt(blob.length + remainingBytes + CHECKSUM_BYTES));
      yield size;
    }
    last = blob;
    yield blob;
  }
  if (last?.equals(hash.digest())) return;
  const message = "etcd's snapshot was cut off, or does not match its checksum";
  throw transient({ code: "SNAPSHOT_INCOMPLETE", host: gateway.host.address, message, next: "run the command again" });
}

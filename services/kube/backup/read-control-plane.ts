import { createHash } from "node:crypto";
import { parse } from "yaml";
import { required } from "../../../lib/contracts/format-version.js";
import type { ControlPlaneBackup } from "../../../lib/contracts/types.js";
import { refused, transient } from "../../../lib/errors/slipway-error.js";
import type { ClusterApi } from "../access/cluster-api.js";
import { type Gateway, readFiles, readSharedFiles } from "../access/gateway.js";
import { EtcdClient } from "../etcd/etcd-client.js";
import { clusterSettings, kubeletSettings } from "../kubeadm/live-settings.js";

const ETCD_MANIFEST = "/etc/kubernetes/manifests/etcd.yaml";
const API_MANIFEST = "/etc/kubernetes/manifests/kube-apiserver.yaml";
const ENCRYPTION_FLAG = "encryption-provider-config";
const CHECKSUM_BYTES = 32;

export async function readControlPlaneBackup(api: ClusterApi): Promise<ControlPlaneBackup> {
  const { gateway } = api;
  const clusterConfiguration = required(await clusterSettings(api), "kubeadm's settings").text;
  const manifests = await readFiles(gateway, [ETCD_MANIFEST, API_MANIFEST]);
  if (manifests[API_MANIFEST].includes(`--${ENCRYPTION_FLAG}=`) && !clusterConfiguration.includes(ENCRYPTION_FLAG)) {
    throw refused({
      code: "ENCRYPTION_UNRECORDED",
      host: gateway.host.address,
      message: `the API server has --${ENCRYPTION_FLAG}, but kubeadm's settings do not, so a restored cluster could not read its Secrets`,
      next: "add the flag and its volume to apiServer with `kubectl -n kube-system edit configmap kubeadm-config`",
    });
  }
  const etcd = parse(manifests[ETCD_MANIFEST]);
  return {
    files: await readSharedFiles(gateway),
    clusterConfiguration,
    kubeletConfiguration: required(await kubeletSettings(api), "the kubelet's settings").text,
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

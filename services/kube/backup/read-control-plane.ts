import { createHash } from "node:crypto";
import { parse } from "yaml";
import { MASTER_FILES_SCRIPT, POD_VOLUMES_SCRIPT } from "../../../lib/backup/master-files.js";
import { ENCRYPTION_FLAG, encryptionFileIn } from "../../../lib/cluster/encryption-at-rest.js";
import { masterFilesCodec } from "../../../lib/contracts/codecs.js";
import type { ControlPlaneBackup, Host, MasterFiles } from "../../../lib/contracts/types.js";
import { failed, refused, required, toFailure, transient } from "../../../lib/errors.js";
import { renderCode, scriptSource } from "../../../lib/hosts/render-script.js";
import { readFromHost } from "../../../lib/steps/step.js";
import type { ClusterApi } from "../access/cluster-api.js";
import { EtcdClient } from "../access/etcd-client.js";
import { type Gateway, readFiles, readSharedFiles } from "../access/gateway.js";
import { kubeletSettings, requireClusterSettings } from "../kubeadm/live-settings.js";

const ETCD_MANIFEST = "/etc/kubernetes/manifests/etcd.yaml";
const API_MANIFEST = "/etc/kubernetes/manifests/kube-apiserver.yaml";
const READ_SECONDS = 120;
const CHECKSUM_BYTES = 32;

/** With `isStrict`, a flag that names a missing file is an error. */
async function readMasterFiles(gateway: Gateway, isStrict: boolean): Promise<MasterFiles> {
  const code = `${scriptSource(POD_VOLUMES_SCRIPT)}${scriptSource(MASTER_FILES_SCRIPT)}`;
  const text = renderCode(`${code}collect_master_files; print_master_files "$own_address"`, {
    is_strict: isStrict,
    own_address: gateway.host.address,
  });
  const json = await readFromHost(gateway, { title: "reading the control plane's files", text }, READ_SECONDS);
  try {
    return masterFilesCodec.create(JSON.parse(json));
  } catch {
    // The parser's own message could quote a key.
    const message = "the list of the control plane's files arrived damaged";
    throw failed({ code: "FILES_UNREADABLE", host: gateway.host.address, message, next: "run the command again" });
  }
}

/** A master that has gone down is left out, since a backup is needed most when the cluster is degraded. */
async function readOtherMasters({ context, pool, host }: Gateway, masters: Host[]): Promise<MasterFiles[]> {
  const skipIfDown = (error: unknown): [] => {
    if (toFailure(error).kind === "FAILURE_KIND_TRANSIENT") return [];
    throw error;
  };
  const others = masters.filter(({ address }) => address !== host.address);
  const read = others.map((other) => readMasterFiles({ context, pool, host: other }, false).catch(skipIfDown));
  return (await Promise.all(read)).flat();
}

export async function readControlPlaneBackup(api: ClusterApi, masters: Host[]): Promise<ControlPlaneBackup> {
  const { gateway } = api;
  const settings = await requireClusterSettings(api);
  const manifests = await readFiles(gateway, [ETCD_MANIFEST, API_MANIFEST]);
  const [own, files] = await Promise.all([readMasterFiles(gateway, true), readSharedFiles(gateway)]);
  // A restore regenerates the static pod from kubeadm's settings, so they must name the same file.
  if (manifests[API_MANIFEST].includes(`--${ENCRYPTION_FLAG}=`) && !(encryptionFileIn(settings.document) in files)) {
    throw refused({
      code: "ENCRYPTION_UNRECORDED",
      host: gateway.host.address,
      message: `the API server has --${ENCRYPTION_FLAG}, but kubeadm's settings do not lead to its file, so a restored cluster could not read its Secrets`,
      next: "add the flag and its volume to apiServer with `kubectl -n kube-system edit configmap kubeadm-config`",
    });
  }
  const etcd = parse(manifests[ETCD_MANIFEST]);
  return {
    files,
    clusterConfiguration: settings.text,
    kubeletConfiguration: required(await kubeletSettings(api), "the kubelet's settings").text,
    etcdImage: etcd.spec.containers[0].image,
    masterFiles: [own, ...(await readOtherMasters(gateway, masters))],
  };
}

/** Yields the snapshot's size and then its data. Throws at the end if etcd's own checksum does not match. */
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

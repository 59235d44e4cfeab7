import type { CertificateAuthority, Host, LiveCluster, ReplicasQuery } from "../contracts/types.js";
import { required } from "../errors.js";
import { FORMAT_VERSION } from "../format-version.js";
import { downloadRegistry, downloadSnapshot, readControlPlane } from "../service/calls.js";
import { callService, downloadFrom } from "../service/link-calls.js";
import type { ServiceContext } from "../service/service-context.js";
import { writeBackup } from "./backup-file.js";

export interface BackupSource {
  clusterId: string;
  gateways: Host[];
  live: LiveCluster;
  registryAuthority: CertificateAuthority | undefined;
  /** The registry replicas whose contents the backup must include. */
  replicas?: ReplicasQuery | undefined;
}

/** Takes a backup, and yields its file in chunks. */
export async function* takeBackup(
  context: ServiceContext,
  pool: string,
  source: BackupSource,
): AsyncGenerator<Uint8Array> {
  const { clusterId, gateways, live, registryAuthority, replicas } = source;
  const manifest = {
    version: FORMAT_VERSION,
    createdAt: new Date().toISOString(),
    clusterId,
    state: required(live.state, "the cluster's state"),
    masters: live.etcdMembers.map(({ address }) => address),
    scaledUpHosts: live.nodes.filter(({ record }) => record?.scaledUp).map(({ address }) => address),
    controlPlane: await callService(context, pool, readControlPlane, { gateways }),
    registryAuthority,
  };
  const snapshot = downloadFrom(context, pool, downloadSnapshot, { gateways });
  try {
    const size = Buffer.from((await snapshot.next()).value).readBigUInt64BE();
    const registry = replicas && downloadFrom(context, pool, downloadRegistry, replicas);
    yield* writeBackup(manifest, Number(size), snapshot, registry);
  } finally {
    await snapshot.return(undefined);
  }
}

import type { CertificateAuthority, Host, LiveCluster, ReplicasQuery } from "../contracts/types.js";
import { FORMAT_VERSION, required } from "../format-version.js";
import { downloadRegistry, downloadSnapshot, readControlPlane } from "../service/calls.js";
import { callService, downloadFrom } from "../service/link-calls.js";
import type { ServiceContext } from "../service/service-context.js";
import { writeBackup } from "./backup-file.js";

export interface BackupSource {
  clusterId: string;
  gateways: Host[];
  live: LiveCluster;
  registryAuthority: CertificateAuthority | undefined;
  /** Those whose contents the backup is to hold. */
  replicas?: ReplicasQuery | undefined;
}

/** A backup file, in pieces. */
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
    yield* writeBackup(
      manifest,
      Number(size),
      snapshot,
      replicas && downloadFrom(context, pool, downloadRegistry, replicas),
    );
  } finally {
    await snapshot.return(undefined);
  }
}

import { FORMAT_VERSION, required } from "../contracts/format-version.js";
import type { CertificateAuthority, ClusterState, Host, LiveCluster } from "../contracts/types.js";
import { downloadSnapshot, readControlPlane } from "../link/calls.js";
import { callService } from "../link/link-call.js";
import { downloadFrom } from "../link/link-download.js";
import type { ServiceContext } from "../service/service-context.js";
import { writeBackup } from "./backup-file.js";

export interface BackupSource {
  clusterId: string;
  gateways: Host[];
  live: LiveCluster;
  registryAuthority: CertificateAuthority | undefined;
}

/** In mid-upgrade, only the image that kubeadm's settings already name can restore them. */
function restorableState({ state, clusterConfiguration }: LiveCluster): ClusterState {
  const { upgrade, ...rest } = required(state, "the cluster's state");
  const hasMoved = upgrade && upgrade.kubernetesVersion === JSON.parse(clusterConfiguration || "{}").kubernetesVersion;
  return { ...rest, ...(hasMoved && { image: upgrade.image, imageDigest: upgrade.imageDigest }), upgrade: undefined };
}

/** A backup file, in pieces. */
export async function* takeBackup(
  context: ServiceContext,
  pool: string,
  source: BackupSource,
): AsyncGenerator<Uint8Array> {
  const { clusterId, gateways, live, registryAuthority } = source;
  const manifest = {
    version: FORMAT_VERSION,
    createdAt: new Date().toISOString(),
    clusterId,
    state: restorableState(live),
    masters: live.etcdMembers.map(({ address }) => address),
    scaledUpHosts: live.nodes.filter(({ record }) => record?.scaledUp).map(({ address }) => address),
    controlPlane: await callService(context, pool, readControlPlane, { gateways }),
    registryAuthority,
  };
  const snapshot = downloadFrom(context, pool, downloadSnapshot, { gateways });
  try {
    const size = Buffer.from((await snapshot.next()).value).readBigUInt64BE();
    yield* writeBackup(manifest, Number(size), snapshot);
  } finally {
    await snapshot.return(undefined);
  }
}

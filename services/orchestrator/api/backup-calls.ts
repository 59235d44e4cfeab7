import { type BackupKey, decryptBackup, encryptBackup, type KeyKind } from "../../../lib/backup/age-encryption.js";
import { stageBackup } from "../../../lib/backup/staged-backup.js";
import { type BackupSource, takeBackup } from "../../../lib/backup/take-backup.js";
import { publishAudit } from "../../../lib/bus/audit.js";
import { hasOwnAuthority } from "../../../lib/cluster/certificates.js";
import { BACKUP_ADVICE } from "../../../lib/clusterfile/external-etcd.js";
import type * as v1 from "../../../lib/contracts/types.js";
import { badInput, failed, refused, required } from "../../../lib/errors.js";
import { recipientProblems } from "../../../lib/secrets/age-recipient.js";
import { readRegistryAuthority } from "../../../lib/service/calls.js";
import { callService } from "../../../lib/service/link-calls.js";
import type { ServiceContext } from "../../../lib/service/service-context.js";
import { addressesOf, certificateOf, factsOf, gatewaysOf, type SeenHost } from "../cluster/observed.js";
import { asHost, findLiveCluster } from "../cluster/observer.js";
import { INSTALL_UNFINISHED } from "../cluster/problems.js";
import { readRestoreTarget, readTarget } from "../cluster/read-target.js";
import { auditingRefusal } from "../engine/caller.js";
import { needsLocalEtcd } from "../planning/check-external-etcd.js";
import { splitUpload } from "./add-service.js";
import { queryFor } from "./registry-hosts.js";

async function registryAuthorityOf(
  context: ServiceContext,
  spec: v1.ClusterSpec,
  masters: SeenHost[],
): Promise<v1.CertificateAuthority | undefined> {
  if (!spec.registry || !hasOwnAuthority(spec.registry)) return undefined;
  for (const master of masters.filter((each) => certificateOf(each, "registry-ca"))) {
    const query = { host: asHost(master), rootfs: factsOf(master)?.owner?.rootfs ?? "", port: 0 };
    const authority = await callService(context, spec.agentPool, readRegistryAuthority, query);
    if (authority.key) return authority;
  }
  const next = "put registry-ca.crt and registry-ca.key back in /var/lib/slipway on one master";
  throw failed({ code: "REGISTRY_CA_MISSING", message: "no master has the registry's CA", next });
}

/** Every replica must answer, since any one may hold the only copy of a recently pushed image. */
function replicasOf({ registryHosts }: v1.ClusterState, masters: SeenHost[]): v1.ReplicasQuery {
  if (registryHosts.length === 0)
    throw badInput({
      code: "NO_REGISTRY",
      message: "the cluster uses an external registry",
      next: "leave out --with-registry, or withRegistry in spec.backups",
    });
  const holders = masters.filter(({ address }) => registryHosts.includes(address));
  const unreachable = registryHosts.filter((address) => !addressesOf(holders).includes(address));
  const next = "bring it back or remove it, or leave out --with-registry, or withRegistry in spec.backups";
  if (unreachable.length > 0)
    throw refused(
      ...unreachable.map((host) => ({
        code: "MEMBER_UNREACHABLE",
        host,
        message: "this master's replica cannot be read",
        next,
      })),
    );
  return queryFor(holders);
}

function checkEncryption({ recipients, unencrypted }: v1.BackupRequest): void {
  if (unencrypted === recipients.length > 0) {
    const message = "a backup holds the cluster's keys and Secrets, so the request must choose whether to encrypt it";
    throw badInput({ code: "ENCRYPTION_NOT_CHOSEN", message, next: "set either recipients or unencrypted" });
  }
  const problems = recipientProblems(recipients);
  if (problems.length > 0) throw badInput(...problems);
}

/** Looks at the masters, and throws unless a backup can be taken. */
export async function findBackupSource(
  context: ServiceContext,
  spec: v1.ClusterSpec,
  { withRegistry }: { withRegistry: boolean },
): Promise<BackupSource> {
  const { observer, live } = await findLiveCluster(context, spec);
  if (!live.state) throw refused(INSTALL_UNFINISHED);
  const masters = gatewaysOf(spec.name, observer.observed);
  if (masters.some((host) => factsOf(host)?.usesExternalEtcd)) throw needsLocalEtcd("backup", BACKUP_ADVICE);
  return {
    clusterId: factsOf(required(masters[0], "a master"))?.owner?.clusterId ?? "",
    gateways: observer.gateways,
    live,
    replicas: withRegistry ? replicasOf(live.state, masters) : undefined,
    registryAuthority: await registryAuthorityOf(context, spec, masters),
  };
}

export async function* streamBackup(
  context: ServiceContext,
  request: v1.BackupRequest,
  caller: string,
): AsyncGenerator<v1.BackupResponse> {
  const { spec } = await readTarget(context, request);
  checkEncryption(request);
  const { name, agentPool: pool } = spec;
  const source = await findBackupSource(context, spec, request);
  await publishAudit(context.bus, "backup-read", { cluster: name, pool, caller });
  const backup = takeBackup(context, pool, source);
  const { recipients, unencrypted } = request;
  const file = unencrypted ? backup : (await encryptBackup(backup, { recipients })).content;
  let origin: Omit<v1.BackupResponse, "chunk"> = { cluster: name, clusterId: source.clusterId };
  for await (const chunk of file) {
    yield { ...origin, chunk };
    origin = {};
  }
}

/** A passphrase is refused: deriving its key takes seconds and up to a gigabyte, too much for a shared server. */
function keyOf({ identities }: v1.UploadBackupRequest, kind: KeyKind): BackupKey {
  if (kind === "identity" && identities.length > 0) return { identities };
  const decrypt = "decrypt it with age as you send it";
  const next = kind === "identity" ? `set identities in the first message, or ${decrypt}` : decrypt;
  throw badInput({ code: "BACKUP_KEY_NEEDED", message: "the backup is encrypted", next });
}

export async function receiveBackup(
  context: ServiceContext,
  pieces: AsyncIterable<v1.UploadBackupRequest>,
  caller: string,
): Promise<v1.UploadBackupResponse> {
  const { first, content } = await splitUpload(pieces, ({ chunk }) => chunk);
  const { spec } = await readRestoreTarget(context, first);
  const fields = { cluster: spec.name, pool: spec.agentPool, caller };
  const decrypting = decryptBackup(content, (kind) => keyOf(first, kind));
  const staging = decrypting.then((file) => stageBackup(context, spec.agentPool, file.content));
  const backup = await auditingRefusal(context.bus, { ...fields, workflow: "restore" }, staging);
  await publishAudit(context.bus, "backup-uploaded", fields);
  return { backup };
}

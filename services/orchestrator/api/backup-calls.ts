import { publishAudit } from "../../../lib/audit/publish-audit.js";
import { stageBackup } from "../../../lib/backup/staged-backup.js";
import { takeBackup } from "../../../lib/backup/take-backup.js";
import { hasOwnAuthority } from "../../../lib/certificates/names.js";
import { required } from "../../../lib/contracts/format-version.js";
import type * as v1 from "../../../lib/contracts/types.js";
import { badInput, failed, refused } from "../../../lib/errors/slipway-error.js";
import { readRegistryAuthority } from "../../../lib/link/calls.js";
import { callService } from "../../../lib/link/link-call.js";
import type { ServiceContext } from "../../../lib/service/service-context.js";
import { auditingRefusal } from "../access/audit-refusal.js";
import { readTarget } from "../intent/read-intent.js";
import { certificateOf, factsOf, gatewaysOf, type SeenHost } from "../observe/observed.js";
import { asHost, Observer } from "../observe/observer.js";
import { requireLive } from "../observe/require-live.js";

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

export async function* streamBackup(
  context: ServiceContext,
  request: v1.BackupRequest,
  caller: string,
): AsyncGenerator<v1.BackupResponse> {
  const { spec } = await readTarget(context, request);
  const { name, agentPool: pool } = spec;
  const observer = new Observer(context, spec);
  await observer.findCluster();
  const live = requireLive(name, observer.observed);
  if (!live.state) {
    const message = "the cluster's install has not finished";
    throw refused({ code: "INSTALL_UNFINISHED", message, next: "finish it with `slipway apply -f FILE`" });
  }
  const masters = gatewaysOf(name, observer.observed);
  await publishAudit(context.bus, "backup-read", { cluster: name, pool, caller });
  const source = {
    clusterId: factsOf(required(masters[0], "a master"))?.owner?.clusterId ?? "",
    gateways: observer.gateways,
    live,
    registryAuthority: await registryAuthorityOf(context, spec, masters),
  };
  for await (const chunk of takeBackup(context, pool, source)) yield { chunk };
}

export async function receiveBackup(
  context: ServiceContext,
  pieces: AsyncIterable<v1.UploadBackupRequest>,
  caller: string,
): Promise<v1.UploadBackupResponse> {
  const rest = pieces[Symbol.asyncIterator]();
  const first = await rest.next();
  if (first.done) throw badInput({ code: "EMPTY_REQUEST", message: "nothing was sent", next: "send a backup file" });
  const { spec } = await readTarget(context, first.value);
  async function* file(): AsyncGenerator<Uint8Array> {
    for (let piece = first; !piece.done; piece = await rest.next()) yield piece.value.chunk;
  }
  const fields = { cluster: spec.name, pool: spec.agentPool, caller };
  const backup = await auditingRefusal(
    context.bus,
    { ...fields, workflow: "restore" },
    stageBackup(context, spec.agentPool, file()),
  );
  await publishAudit(context.bus, "backup-uploaded", fields);
  return { backup };
}

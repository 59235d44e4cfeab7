import { manifestOf, stagedBackup } from "../../../lib/backup/staged-backup.js";
import { isLifetime, LIFETIME_ADVICE } from "../../../lib/cluster/certificate-lifetime.js";
import { clusterSpecCodec, hostAccessCodec } from "../../../lib/contracts/codecs.js";
import type * as v1 from "../../../lib/contracts/types.js";
import { badInput, problem } from "../../../lib/errors.js";
import { required } from "../../../lib/format-version.js";
import { readWaiver } from "../../../lib/hosts/preflight.js";
import { show } from "../../../lib/messages.js";
import { isCertificateName } from "../../../lib/names.js";
import type { ServiceContext } from "../../../lib/service/service-context.js";
import { checkRecordedTarget } from "../cluster/check-target.js";
import type { Intent, Target } from "../cluster/desired-cluster.js";
import { findRecord } from "../cluster/find-record.js";
import { inIsolation } from "../cluster/in-isolation.js";
import { fromFile, fromRecord, onImage, wholeCluster } from "../cluster/read-cluster.js";
import { readClusterfile } from "../cluster/read-target.js";
import { type NamedHost, namedHosts, ownAddressOf, plainHost } from "../cluster/select-hosts.js";
import { copyIntent, maintenanceIntent } from "./copy.js";
import { appsFromRequest } from "./launch-apps.js";
import { storageIntent } from "./storage/storage-scale.js";
import { overriding, surgeIntent, upgradeIntent } from "./upgrade.js";

/** Adds the checks that the request waives to the Clusterfile's. */
function waiving(intent: Intent, names: string[]): Intent {
  const read = names.map(readWaiver);
  const problems = [...intent.problems, ...read.flatMap((each) => (typeof each === "string" ? [] : problem(each)))];
  const waivedChecks = new Set([...intent.waivedChecks, ...read.filter((each) => typeof each === "string")]);
  return { ...intent, problems, waivedChecks: [...waivedChecks].sort() };
}

async function scaleUp(context: ServiceContext, request: v1.ScaleUpRequest): Promise<Intent> {
  const intent = await fromRecord(context, "scale-up", await findRecord(context, request.cluster));
  const recipe = required(intent.recipe, "the recipe");
  const { listed, problems } = await inIsolation(context).addedHosts(intent.spec, recipe, request);
  const hosts = new Map([...intent.spec.hosts, ...listed].map((host) => [host.address, host]));
  return { ...intent, spec: { ...intent.spec, hosts: [...hosts.values()] }, listed, problems };
}

async function scaleDown(context: ServiceContext, request: v1.ScaleDownRequest): Promise<Intent> {
  const record = await findRecord(context, request.cluster);
  const { hosts, problems } = namedHosts(request);
  const intent = await fromRecord(context, "scale-down", record);
  const unwanted = hosts.map(({ address: named, master }) => {
    const address = ownAddressOf(named, intent.spec.hosts);
    return { address, master, removedEarlier: record.removedHosts.includes(address) };
  });
  // One that was removed while it was down may be back, and can be cleaned now.
  const asItWas = async (host: NamedHost): Promise<v1.HostSpec> => {
    const accessRef = record.removedAccess[host.address];
    const { ssh, env } = accessRef
      ? await context.vault.get(hostAccessCodec, accessRef)
      : { ssh: intent.spec.ssh, env: {} };
    return plainHost(host, ssh, env);
  };
  const returned = await Promise.all(unwanted.filter((host) => host.removedEarlier).map(asItWas));
  const spec = { ...intent.spec, hosts: [...intent.spec.hosts, ...returned] };
  return { ...intent, spec, unwanted, problems, abandonVolumes: request.abandonVolumes };
}

async function renewal(context: ServiceContext, request: v1.RenewCertificatesRequest): Promise<Intent> {
  const { names, lifetimeSeconds } = request;
  const intent = await wholeCluster(context, "cert-renew", request);
  for (const name of names.filter((each) => !isCertificateName(each))) {
    const message = `${show(name)} is neither a host name nor an address`;
    intent.problems.push(problem({ code: "INVALID_HOST_NAME", message, next: "give it with no scheme, port or path" }));
  }
  if (lifetimeSeconds && !isLifetime(lifetimeSeconds)) {
    intent.problems.push(
      problem({ code: "INVALID_LIFETIME", message: "the lifetime is out of range", next: LIFETIME_ADVICE }),
    );
  }
  return { ...intent, renewal: { names, lifetimeSeconds } };
}

async function restore(context: ServiceContext, request: v1.RestoreRequest): Promise<Intent> {
  const found = await wholeCluster(context, "restore", request);
  const staged = await stagedBackup(context, request.backup);
  const { pool, registryAuthorityRef } = staged;
  if (pool !== found.spec.agentPool) {
    const message = `the backup was uploaded for the agent pool ${pool}`;
    throw badInput({ code: "WRONG_POOL", message, next: "upload it again, naming this cluster" });
  }
  const manifest = manifestOf(context, staged);
  const { image = "", imageDigest } = manifest.state ?? {};
  const predatesUpgrade =
    !request.clusterfile && manifest.state?.cluster === found.spec.name && imageDigest !== found.recipe?.imageDigest;
  const intent = predatesUpgrade ? await onImage(context, found, image) : found;
  return {
    ...intent,
    allowRemoval: request.allowRemoval ?? false,
    backup: { id: request.backup, manifest, registryAuthorityRef, hasRegistry: staged.registryBlob !== "" },
  };
}

export async function readIntent(context: ServiceContext, request: v1.PlanRequest): Promise<Intent> {
  const { apply, deleteCluster, upgrade, surge, adopt } = request;
  if (apply) {
    const { keepUnlisted, allowRemoval, relaunch, abandonVolumes } = apply;
    const intent = waiving(await fromFile(context, "apply", apply), apply.waivedChecks);
    return { ...intent, exact: intent.exact && !keepUnlisted, allowRemoval, relaunch, abandonVolumes };
  }
  if (request.launchApps) return appsFromRequest(context, request.launchApps);
  if (request.scaleUp) return waiving(await scaleUp(context, request.scaleUp), request.scaleUp.waivedChecks);
  if (request.scaleDown)
    return overriding(await scaleDown(context, request.scaleDown), { drain: request.scaleDown.drain });
  if (upgrade) return waiving(await upgradeIntent(context, upgrade), upgrade.waivedChecks);
  if (surge) return waiving(await surgeIntent(context, surge), surge.waivedChecks);
  if (adopt) return waiving(await fromFile(context, "adopt", adopt), adopt.waivedChecks);
  if (request.scaleStorage) return storageIntent(context, request.scaleStorage);
  if (request.maintain) return maintenanceIntent(context, request.maintain);
  if (request.copy) return copyIntent(context, request.copy);
  if (deleteCluster) return wholeCluster(context, "delete", deleteCluster);
  if (request.renewCertificates) return renewal(context, request.renewCertificates);
  if (request.restore) return waiving(await restore(context, request.restore), request.restore.waivedChecks);
  const next = "set one of its fields, such as apply";
  throw badInput({ code: "EMPTY_REQUEST", message: "the request asks for nothing", next });
}

/** For calls that only look at a cluster, and so need no image. */
export async function readTarget(context: ServiceContext, request: v1.GetClusterRequest): Promise<Target> {
  if (!request.clusterfile) {
    const record = await findRecord(context, request.cluster);
    const spec = await context.vault.get(clusterSpecCodec, record.specRef);
    await checkRecordedTarget(context, spec, record.clusterId);
    return { spec, recordedId: record.clusterId };
  }
  const { spec, problems } = await readClusterfile(context, request.clusterfile, request.cluster);
  if (problems.length > 0) throw badInput(...problems);
  return { spec };
}

/** For uploading the backup of a restore. It gives no hosts, since the restore's target is checked only with its plan. */
export async function readRestoreTarget(
  context: ServiceContext,
  request: v1.GetClusterRequest,
): Promise<{ spec: Pick<v1.ClusterSpec, "name" | "agentPool"> }> {
  if (!request.clusterfile) {
    const { name, pool } = await findRecord(context, request.cluster);
    return { spec: { name, agentPool: pool } };
  }
  const { spec, problems } = await readClusterfile(context, request.clusterfile, request.cluster, { isRestore: true });
  if (problems.length > 0) throw badInput(...problems);
  return { spec: { name: spec.name, agentPool: spec.agentPool } };
}

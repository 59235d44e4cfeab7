import { manifestOf, stagedBackup } from "../../../lib/backup/staged-backup.js";
import { isLifetime, LIFETIME_ADVICE } from "../../../lib/certificates/lifetime.js";
import { withHostSettings } from "../../../lib/clusterfile/index.js";
import { isCertificateName } from "../../../lib/clusterfile/names.js";
import { show } from "../../../lib/clusterfile/report.js";
import { readWaiver } from "../../../lib/clusterfile/waivers.js";
import { clusterSpecCodec, hostAccessCodec, recipeCodec } from "../../../lib/contracts/codecs.js";
import { required } from "../../../lib/contracts/format-version.js";
import type * as v1 from "../../../lib/contracts/types.js";
import { badInput, problem } from "../../../lib/errors/slipway-error.js";
import type { ServiceContext } from "../../../lib/service/service-context.js";
import { addedHosts } from "./added-hosts.js";
import { appsFromFile, appsFromRequest, isAppImage } from "./app-image.js";
import { findRecord } from "./find-record.js";
import type { Intent, Target, Workflow } from "./intent.js";
import { loadRecipe } from "./load-recipe.js";
import { type NamedHost, namedHosts, ownAddressOf, plainHost } from "./named-hosts.js";
import { readClusterfile } from "./read-clusterfile.js";

async function fromFile(
  context: ServiceContext,
  workflow: Workflow,
  request: { cluster: string; clusterfile: v1.Clusterfile | undefined },
): Promise<Intent> {
  const clusterfile = await readClusterfile(context, request.clusterfile, request.cluster);
  const { file, hostLines, imageLine: line } = clusterfile;
  if (await isAppImage(context, clusterfile.spec.image)) {
    if (workflow === "apply") return appsFromFile(context, clusterfile);
    const message = `${clusterfile.spec.image} is an app image`;
    throw badInput({ code: "APP_IMAGE", file, line, message, next: "name the image that installed the cluster" });
  }
  const loaded = await loadRecipe(context, clusterfile);
  // The image's plugins may have a say too.
  const listed = clusterfile.listed.map((host) => withHostSettings(host, loaded.recipe?.hostSettings ?? {}));
  const spec = { ...clusterfile.spec, hosts: [...listed, ...clusterfile.spec.hosts.slice(listed.length)] };
  const problems = [...clusterfile.problems, ...loaded.problems];
  const warnings = [...clusterfile.warnings, ...loaded.warnings];
  const { recipe } = loaded;
  const listedEarlier = (await context.records.clusters.get(spec.name))?.listedHosts ?? [];
  const membership = { listed, listedEarlier, exact: true, allowRemoval: false, unwanted: [] };
  return {
    workflow,
    spec,
    recipe,
    ...membership,
    waivedChecks: spec.waivedChecks,
    problems,
    warnings,
    file,
    hostLines,
  };
}

async function fromRecord({ vault }: ServiceContext, workflow: Workflow, record: v1.ClusterRecord): Promise<Intent> {
  const spec = await vault.get(clusterSpecCodec, record.specRef);
  const recipe = await vault.get(recipeCodec, record.recipeRef);
  const nothing = { listed: [], listedEarlier: [], unwanted: [], problems: [], warnings: [], file: "" };
  return {
    workflow,
    spec,
    recipe,
    exact: false,
    allowRemoval: false,
    waivedChecks: spec.waivedChecks,
    hostLines: new Map(),
    ...nothing,
  };
}

/** Adds the checks that the request waives to the Clusterfile's. */
function waiving(intent: Intent, names: string[]): Intent {
  const read = names.map(readWaiver);
  const problems = [...intent.problems, ...read.flatMap((each) => (typeof each === "string" ? [] : problem(each)))];
  const waivedChecks = new Set([...intent.waivedChecks, ...read.filter((each) => typeof each === "string")]);
  return { ...intent, problems, waivedChecks: [...waivedChecks].sort() };
}

async function scaleUp(context: ServiceContext, request: v1.ScaleUpRequest): Promise<Intent> {
  const intent = await fromRecord(context, "scale-up", await findRecord(context.records, request.cluster));
  const { listed, problems } = addedHosts(intent.spec, required(intent.recipe, "the recipe"), request);
  const hosts = new Map([...intent.spec.hosts, ...listed].map((host) => [host.address, host]));
  return { ...intent, spec: { ...intent.spec, hosts: [...hosts.values()] }, listed, problems };
}

async function scaleDown(context: ServiceContext, request: v1.ScaleDownRequest): Promise<Intent> {
  const record = await findRecord(context.records, request.cluster);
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
  return { ...intent, spec: { ...intent.spec, hosts: [...intent.spec.hosts, ...returned] }, unwanted, problems };
}

/** The whole cluster, as the request's Clusterfile has it or else as it is on record. */
export async function wholeCluster(
  context: ServiceContext,
  workflow: Workflow,
  request: v1.GetClusterRequest,
): Promise<Intent> {
  if (request.clusterfile) return fromFile(context, workflow, request);
  const intent = await fromRecord(context, workflow, await findRecord(context.records, request.cluster));
  return { ...intent, listed: intent.spec.hosts, exact: true };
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
  const intent = await wholeCluster(context, "restore", request);
  const staged = await stagedBackup(context, request.backup);
  const { pool, registryAuthorityRef } = staged;
  if (pool !== intent.spec.agentPool) {
    const message = `the backup was uploaded for the agent pool ${pool}`;
    throw badInput({ code: "WRONG_POOL", message, next: "upload it again, naming this cluster" });
  }
  const manifest = manifestOf(context, staged);
  return { ...intent, backup: { id: request.backup, manifest, registryAuthorityRef } };
}

export async function readIntent(context: ServiceContext, request: v1.PlanRequest): Promise<Intent> {
  const { apply, deleteCluster } = request;
  if (apply) {
    const { keepUnlisted, allowRemoval, relaunch } = apply;
    const intent = waiving(await fromFile(context, "apply", apply), apply.waivedChecks);
    return { ...intent, exact: intent.exact && !keepUnlisted, allowRemoval, relaunch };
  }
  if (request.launchApps) return appsFromRequest(context, request.launchApps);
  if (request.scaleUp) return waiving(await scaleUp(context, request.scaleUp), request.scaleUp.waivedChecks);
  if (request.scaleDown) return scaleDown(context, request.scaleDown);
  if (deleteCluster) return wholeCluster(context, "delete", deleteCluster);
  if (request.renewCertificates) return renewal(context, request.renewCertificates);
  if (request.restore) return waiving(await restore(context, request.restore), request.restore.waivedChecks);
  const next = "set one of apply, launch_apps, scale_up, scale_down, delete_cluster, renew_certificates and restore";
  throw badInput({ code: "EMPTY_REQUEST", message: "the request asks for nothing", next });
}

/** For calls that only look at a cluster, and so need no image. */
export async function readTarget(context: ServiceContext, request: v1.GetClusterRequest): Promise<Target> {
  if (!request.clusterfile) {
    const record = await findRecord(context.records, request.cluster);
    return { spec: await context.vault.get(clusterSpecCodec, record.specRef) };
  }
  const { spec, problems } = await readClusterfile(context, request.clusterfile, request.cluster);
  if (problems.length > 0) throw badInput(...problems);
  return { spec };
}

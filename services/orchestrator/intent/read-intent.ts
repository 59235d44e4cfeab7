import { isIP } from "node:net";
import { manifestOf, stagedBackup } from "../../../lib/backup/staged-backup.js";
import { isLifetime, LIFETIME_ADVICE } from "../../../lib/certificates/lifetime.js";
import { parseAddresses } from "../../../lib/clusterfile/index.js";
import { isHostName } from "../../../lib/clusterfile/names.js";
import { show } from "../../../lib/clusterfile/report.js";
import { clusterSpecCodec, recipeCodec } from "../../../lib/contracts/codecs.js";
import { required } from "../../../lib/contracts/format-version.js";
import type * as v1 from "../../../lib/contracts/types.js";
import { badInput, problem } from "../../../lib/errors/slipway-error.js";
import type { ServiceContext } from "../../../lib/service/service-context.js";
import { findRecord } from "./find-record.js";
import type { Intent, Target, Workflow } from "./intent.js";
import { loadRecipe } from "./load-recipe.js";
import { readClusterfile } from "./read-clusterfile.js";

interface Named {
  hosts: { address: string; master: boolean }[];
  problems: v1.Problem[];
}

async function fromFile(
  context: ServiceContext,
  workflow: Workflow,
  request: { cluster: string; clusterfile: v1.Clusterfile | undefined },
): Promise<Intent> {
  const clusterfile = await readClusterfile(context, request.clusterfile, request.cluster);
  const { spec, listed, file, hostLines } = clusterfile;
  const loaded = await loadRecipe(context, clusterfile);
  const problems = [...clusterfile.problems, ...loaded.problems];
  const warnings = [...clusterfile.warnings, ...loaded.warnings];
  const { recipe } = loaded;
  const listedEarlier = (await context.records.clusters.get(spec.name))?.listedHosts ?? [];
  const membership = { listed, listedEarlier, exact: true, allowRemoval: false, unwanted: [] };
  return { workflow, spec, recipe, ...membership, problems, warnings, file, hostLines };
}

async function fromRecord({ vault }: ServiceContext, workflow: Workflow, record: v1.ClusterRecord): Promise<Intent> {
  const spec = await vault.get(clusterSpecCodec, record.specRef);
  const recipe = await vault.get(recipeCodec, record.recipeRef);
  const nothing = { listed: [], listedEarlier: [], unwanted: [], problems: [], warnings: [], file: "" };
  return { workflow, spec, recipe, exact: false, allowRemoval: false, hostLines: new Map(), ...nothing };
}

function namedHosts(request: { masters: string[]; nodes: string[] }): Named {
  const masters = new Set(parseAddresses(request.masters).addresses);
  const { addresses, problems } = parseAddresses([...request.masters, ...request.nodes]);
  if (addresses.length + problems.length === 0) {
    problems.push(problem({ code: "NO_HOSTS", message: "no host is named", next: "give --masters or --nodes" }));
  }
  return { hosts: addresses.map((address) => ({ address, master: masters.has(address) })), problems };
}

function plainHost(
  { address, master }: Named["hosts"][number],
  ssh: v1.Login | undefined,
  env: Record<string, string>,
): v1.HostSpec {
  return { address, roles: [master ? "master" : "node"], labels: {}, taints: [], env, ssh };
}

function overridden(login: v1.Login, override: v1.LoginOverride | undefined): v1.Login {
  const given = Object.entries(override ?? {}).filter(([, value]) => Boolean(value));
  return { ...login, ...Object.fromEntries(given) };
}

async function scaleUp(context: ServiceContext, request: v1.ScaleUpRequest): Promise<Intent> {
  const intent = await fromRecord(context, "scale-up", await findRecord(context.records, request.cluster));
  const { hosts, problems } = namedHosts(request);
  if ((request.ssh?.port ?? 0) > 65_535) {
    throw badInput(...problems, { code: "INVALID_PORT", message: "the SSH port is over 65535", next: "correct it" });
  }
  const known = new Map(intent.spec.hosts.map((host) => [host.address, host]));
  const listed = hosts.map(({ address, master }): v1.HostSpec => {
    const earlier = known.get(address);
    const ssh = overridden(required(earlier?.ssh ?? intent.spec.ssh, "the cluster's login"), request.ssh);
    const env = { ...earlier?.env, ...request.env };
    if (earlier && earlier.roles.includes("master") === master) return { ...earlier, ssh, env };
    return plainHost({ address, master }, ssh, env);
  });
  for (const host of listed) known.set(host.address, host);
  return { ...intent, spec: { ...intent.spec, hosts: [...known.values()] }, listed, problems };
}

async function scaleDown(context: ServiceContext, request: v1.ScaleDownRequest): Promise<Intent> {
  const record = await findRecord(context.records, request.cluster);
  const { hosts, problems } = namedHosts(request);
  const unwanted = hosts.map((host) => ({ ...host, removedEarlier: record.removedHosts.includes(host.address) }));
  const intent = await fromRecord(context, "scale-down", record);
  // One that was removed while it was down may be back, and can be cleaned now.
  const returned = unwanted.filter((host) => host.removedEarlier).map((host) => plainHost(host, intent.spec.ssh, {}));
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
  const isName = (name: string): boolean => isIP(name) > 0 || isHostName(name.replace(/^\*\./, ""));
  for (const name of names.filter((each) => !isName(each))) {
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
    const { keepUnlisted, allowRemoval } = apply;
    return { ...(await fromFile(context, "apply", apply)), exact: !keepUnlisted, allowRemoval };
  }
  if (request.scaleUp) return scaleUp(context, request.scaleUp);
  if (request.scaleDown) return scaleDown(context, request.scaleDown);
  if (deleteCluster) return wholeCluster(context, "delete", deleteCluster);
  if (request.renewCertificates) return renewal(context, request.renewCertificates);
  if (request.restore) return restore(context, request.restore);
  const next = "set one of apply, scale_up, scale_down, delete_cluster, renew_certificates and restore";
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

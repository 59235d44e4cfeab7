import { randomUUID } from "node:crypto";
import type { ParsedClusterfile } from "../../../lib/clusterfile/parse-clusterfile.js";
import { withSecretsOf } from "../../../lib/clusterfile/placeholders.js";
import { notPermitted } from "../../../lib/config/access-scope.js";
import { clusterSpecCodec } from "../../../lib/contracts/codecs.js";
import type {
  Clusterfile,
  ClusterRecord,
  ClusterSpec,
  GetClusterRequest,
  HostSpec,
  Installation,
  Login,
} from "../../../lib/contracts/types.js";
import { digestOf } from "../../../lib/digest.js";
import { badInput, notFound, refused } from "../../../lib/errors.js";
import { show } from "../../../lib/messages.js";
import type { ServiceContext } from "../../../lib/service/service-context.js";
import { checkRecordedTarget, checkTarget, type RecordedCluster } from "./check-target.js";
import type { Target } from "./desired-cluster.js";
import { inIsolation } from "./in-isolation.js";
import { addressesOf } from "./observed.js";
import { resolveHosts } from "./resolve-hosts.js";

export async function clusterNames({ records, accessScope }: ServiceContext): Promise<string[]> {
  const visible = (await records.clusters.list()).filter(({ name, pool }) => accessScope.hasCluster(name, pool));
  return visible.map(({ name }) => name).sort();
}

/** An empty name means the only cluster. A cluster outside the caller's access scope is reported as absent. */
export async function findRecord(context: ServiceContext, name: string): Promise<ClusterRecord> {
  // A check of each cluster must not read the records of all the others.
  const named = name ? await context.records.clusters.get(name) : undefined;
  if (named && context.accessScope.hasCluster(named.name, named.pool)) return named;
  const names = await clusterNames(context);
  if (!name && names.length > 1) {
    const message = `there are several clusters: ${names.join(", ")}`;
    throw badInput({ code: "CLUSTER_NOT_NAMED", message, next: "choose one with --cluster" });
  }
  const record = await context.records.clusters.get(name || (names[0] ?? ""));
  if (record && context.accessScope.hasCluster(record.name, record.pool)) return record;
  throw notFound({
    code: "CLUSTER_NOT_FOUND",
    message: name ? `there is no record of a cluster named ${name}` : "there is no record of any cluster",
    next: `${names.length > 0 ? `choose one of ${names.join(", ")}, or ` : ""}give its Clusterfile with -f; \`slipway apply -f FILE\` makes the record`,
  });
}

/** All pools share one namespace of cluster names, so a recorded cluster's pool must be in the caller's scope too. */
export async function requireCluster(
  { accessScope, records }: ServiceContext,
  name: string,
  pool: string,
): Promise<void> {
  const recorded = accessScope.isUnlimited ? undefined : await records.clusters.get(name);
  if (!accessScope.hasCluster(name, pool) || !accessScope.hasCluster(name, recorded?.pool ?? pool))
    throw notPermitted(`use the cluster name ${show(name)} in the agent pool ${pool}`);
}

export const installationRecord = ({ records }: ServiceContext): Promise<Installation> =>
  records.installation.getOrCreate("this", { id: randomUUID(), earlier: [] });

export async function installationOf(context: ServiceContext): Promise<string> {
  return (await installationRecord(context)).id;
}

/** The name under which this installation locks a cluster's masters and its database. */
export const lockHolderOf = async (context: ServiceContext, cluster: string): Promise<string> =>
  `${await installationOf(context)}/${cluster}`;

export interface ReadClusterfile extends ParsedClusterfile {
  file: string;
  /** The spec also has the recorded hosts that the file does not list. */
  spec: ClusterSpec;
  listed: HostSpec[];
}

export interface ReadOptions {
  /** A restore may list only fresh machines, so its planner checks the target instead. */
  isRestore?: boolean;
}

// A change reads its request before and after it takes the cluster's lease, and the file needs parsing only once.
const parsedFiles = new WeakMap<Clusterfile, ParsedClusterfile>();

async function recordedCluster(
  { records, vault }: ServiceContext,
  spec: ClusterSpec,
): Promise<RecordedCluster & Pick<ClusterSpec, "secrets">> {
  const record = await records.clusters.get(spec.name);
  if (!record) return { clusterId: "", hosts: [], removedHosts: [], secrets: [] };
  if (record.pool !== spec.agentPool) {
    throw refused({
      code: "POOL_CHANGED",
      message: `the cluster ${spec.name} is in the agent pool ${record.pool}, and the file says ${spec.agentPool}`,
      next: `give this cluster another name or, if it has moved, run \`slipway forget --cluster ${spec.name}\``,
    });
  }
  const earlier = await vault.get(clusterSpecCodec, record.specRef);
  const hosts = earlier.hosts.map((host) => ({ ...host, ssh: host.ssh && followedLogin(host.ssh, earlier, spec) }));
  return { clusterId: record.clusterId, hosts, removedHosts: record.removedHosts, secrets: earlier.secrets };
}

type Part = (login: Login) => Partial<Login>;

const PARTS: Part[] = [
  ({ user, password, privateKey, keyPassphrase, sudoPassword }) => ({
    user,
    password,
    privateKey,
    keyPassphrase,
    sudoPassword,
  }),
  ({ port }) => ({ port }),
  ({ bastions }) => ({ bastions }),
];

/**
 * The login of a recorded host that the file no longer lists. Each part that the host shared with the cluster follows
 * the file's changes to that part. What the SSH configuration says of other hosts has no effect on it.
 */
export function followedLogin(own: Login, earlier: ClusterSpec, current: ClusterSpec): Login {
  const digestAt = (part: Part, login: Login | undefined): string => digestOf(login ? part(login) : {});
  const isWritten = (part: Part): boolean =>
    Object.values(current.sshAsWritten ? part(current.sshAsWritten) : {}).some((value) =>
      Array.isArray(value) ? value.length > 0 : value,
    );
  const changed = PARTS.filter(
    (part) =>
      isWritten(part) &&
      digestAt(part, current.sshAsWritten) !== digestAt(part, earlier.sshAsWritten) &&
      digestAt(part, own) === digestAt(part, earlier.ssh),
  );
  return Object.assign({ ...own }, ...changed.map((part) => current.ssh && part(current.ssh)));
}

/** Parses the file again, with the addresses that its hosts' names have now. From there on, hosts go by address alone. */
async function withResolvedNames(
  context: ServiceContext,
  file: string,
  clusterfile: Clusterfile,
  parsed: ParsedClusterfile,
): Promise<ParsedClusterfile> {
  const { spec, hostNames, problems } = parsed;
  if (!spec || hostNames.size === 0) return parsed;
  const { addresses, faults } = await resolveHosts(context, spec.agentPool, [...hostNames.keys()], spec.hosts);
  if (faults.size === 0) return inIsolation(context).parse(file, clusterfile, addresses);
  throw badInput(
    ...problems,
    ...[...faults].map(([name, fault]) => ({ ...fault, file, line: hostNames.get(name)?.line ?? 0 })),
  );
}

/**
 * The only way from a request's file to hosts, so that no call can miss the check of its target.
 * Bad input is thrown only if nothing else can be checked, and is otherwise returned as problems.
 */
export async function readClusterfile(
  context: ServiceContext,
  clusterfile: Clusterfile | undefined,
  expectedName: string,
  { isRestore }: ReadOptions = {},
): Promise<ReadClusterfile> {
  if (!clusterfile) {
    throw badInput({ code: "NO_CLUSTERFILE", message: "the request has no Clusterfile", next: "set clusterfile.text" });
  }
  const file = clusterfile.name || "Clusterfile";
  const written = parsedFiles.get(clusterfile) ?? (await inIsolation(context).parse(file, clusterfile));
  parsedFiles.set(clusterfile, written);
  if (!written.spec?.name) throw badInput(...written.problems);
  if (expectedName && expectedName !== written.spec.name) {
    const message = `the file describes the cluster ${written.spec.name}, not ${expectedName}`;
    throw badInput(...written.problems, { code: "WRONG_CLUSTER", file, message, next: "correct --cluster or -f" });
  }
  await requireCluster(context, written.spec.name, written.spec.agentPool);
  const parsed = await withResolvedNames(context, file, clusterfile, written);
  // Each read gets a spec of its own, since `withAccess` remembers stored logins for as long as a spec lives.
  const spec = { ...(parsed.spec ?? written.spec) };
  const recorded = await recordedCluster(context, spec);
  if (!isRestore) {
    await checkTarget(context, spec, recorded, file).catch((error: unknown) => {
      // An invalid file may have lost its hosts in parsing, so its own errors are the ones to report.
      throw parsed.problems.length > 0 ? badInput(...parsed.problems) : error;
    });
  }
  const listed = new Set(addressesOf(spec.hosts));
  const unlisted = recorded.hosts.filter(({ address }) => !listed.has(address));
  const hosts = [...spec.hosts, ...unlisted];
  return { ...parsed, file, spec: { ...withSecretsOf(spec, recorded, unlisted), hosts }, listed: spec.hosts };
}

/** Reads the target of a call that only looks at a cluster, and so needs no image. */
export async function readTarget(context: ServiceContext, request: GetClusterRequest): Promise<Target> {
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

/** Reads the target of a backup's upload. It has no hosts, since only its planner checks a restore's target. */
export async function readRestoreTarget(
  context: ServiceContext,
  request: GetClusterRequest,
): Promise<{ spec: Pick<ClusterSpec, "name" | "agentPool"> }> {
  if (!request.clusterfile) {
    const { name, pool } = await findRecord(context, request.cluster);
    return { spec: { name, agentPool: pool } };
  }
  const { spec, problems } = await readClusterfile(context, request.clusterfile, request.cluster, { isRestore: true });
  if (problems.length > 0) throw badInput(...problems);
  return { spec: { name: spec.name, agentPool: spec.agentPool } };
}

import type { ParsedClusterfile } from "../../../lib/clusterfile/parse-clusterfile.js";
import { withSecretsOf } from "../../../lib/clusterfile/placeholders.js";
import { notPermitted } from "../../../lib/config/access-scope.js";
import { clusterSpecCodec } from "../../../lib/contracts/codecs.js";
import type { Clusterfile, ClusterSpec, HostSpec, Login } from "../../../lib/contracts/types.js";
import { digestOf } from "../../../lib/digest.js";
import { badInput, refused } from "../../../lib/errors.js";
import { show } from "../../../lib/messages.js";
import type { ServiceContext } from "../../../lib/service/service-context.js";
import { checkTarget, type RecordedCluster } from "./check-target.js";
import { inIsolation } from "./in-isolation.js";

export interface ReadClusterfile extends ParsedClusterfile {
  file: string;
  /** With the recorded hosts that the file does not list. */
  spec: ClusterSpec;
  listed: HostSpec[];
}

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

/**
 * The only way from a request's file to hosts, so that no call can miss the check of its target. A restore may name
 * fresh machines alone, and its target is checked with its plan. Bad input is thrown only if nothing else can be checked.
 */
export async function readClusterfile(
  context: ServiceContext,
  clusterfile: Clusterfile | undefined,
  expectedName: string,
  { isRestore = false } = {},
): Promise<ReadClusterfile> {
  if (!clusterfile) {
    throw badInput({ code: "NO_CLUSTERFILE", message: "the request has no Clusterfile", next: "set clusterfile.text" });
  }
  const file = clusterfile.name || "Clusterfile";
  const parsed = await inIsolation(context).parse(file, clusterfile);
  if (!parsed.spec?.name) throw badInput(...parsed.problems);
  const { spec } = parsed;
  if (expectedName && expectedName !== spec.name) {
    const message = `the file describes the cluster ${spec.name}, not ${expectedName}`;
    throw badInput(...parsed.problems, { code: "WRONG_CLUSTER", file, message, next: "correct --cluster or -f" });
  }
  await requireCluster(context, spec.name, spec.agentPool);
  const recorded = await recordedCluster(context, spec);
  if (!isRestore) {
    await checkTarget(context, spec, recorded, file).catch((error: unknown) => {
      // A faulty file may have lost its hosts in parsing, so its faults are what to report.
      throw parsed.problems.length > 0 ? badInput(...parsed.problems) : error;
    });
  }
  const listed = new Set(spec.hosts.map(({ address }) => address));
  const unlisted = recorded.hosts.filter(({ address }) => !listed.has(address));
  const hosts = [...spec.hosts, ...unlisted];
  return { ...parsed, file, spec: { ...withSecretsOf(spec, recorded, unlisted), hosts }, listed: spec.hosts };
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
 * The login of a host on record that the file no longer lists. Where the host had the cluster's, it follows what the
 * file now says anew. What the SSH configuration says of other hosts has no bearing on it.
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

/** Names are shared by all pools, so one that is on record must be within reach there too. */
export async function requireCluster(
  { accessScope, records }: ServiceContext,
  name: string,
  pool: string,
): Promise<void> {
  const recorded = accessScope.isUnlimited ? undefined : await records.clusters.get(name);
  if (!accessScope.hasCluster(name, pool) || !accessScope.hasCluster(name, recorded?.pool ?? pool))
    throw notPermitted(`use the cluster name ${show(name)} in the agent pool ${pool}`);
}

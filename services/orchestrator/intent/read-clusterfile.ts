import type { ParsedClusterfile } from "../../../lib/clusterfile/parse-clusterfile.js";
import { withSecretsOf } from "../../../lib/clusterfile/placeholders.js";
import { clusterSpecCodec } from "../../../lib/contracts/codecs.js";
import type { Clusterfile, ClusterSpec, HostSpec } from "../../../lib/contracts/types.js";
import { badInput, refused } from "../../../lib/errors.js";
import type { ServiceContext } from "../../../lib/service/service-context.js";
import { requireCluster } from "../access/require-cluster.js";
import { checkTarget, type RecordedCluster } from "./check-target.js";
import { followedLogin } from "./followed-login.js";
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

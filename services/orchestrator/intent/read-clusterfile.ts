import { type ParsedClusterfile, parseClusterfile } from "../../../lib/clusterfile/index.js";
import { sourceOf } from "../../../lib/clusterfile/local-source.js";
import { clusterSpecCodec } from "../../../lib/contracts/codecs.js";
import type { Clusterfile, ClusterSpec, HostSpec } from "../../../lib/contracts/types.js";
import { badInput, refused } from "../../../lib/errors/slipway-error.js";
import type { ServiceContext } from "../../../lib/service/service-context.js";
import { requireCluster } from "../access/require-cluster.js";
import { followedLogin } from "./followed-login.js";

export interface ReadClusterfile extends ParsedClusterfile {
  file: string;
  /** With the recorded hosts that the file does not list. */
  spec: ClusterSpec;
  listed: HostSpec[];
}

async function unlistedHosts({ records, vault }: ServiceContext, spec: ClusterSpec): Promise<HostSpec[]> {
  const record = await records.clusters.get(spec.name);
  if (!record) return [];
  if (record.pool !== spec.agentPool) {
    throw refused({
      code: "POOL_CHANGED",
      message: `the cluster ${spec.name} is in the agent pool ${record.pool}, and the file says ${spec.agentPool}`,
      next: `give this cluster another name or, if it has moved, run \`slipway forget --cluster ${spec.name}\``,
    });
  }
  const earlier = await vault.get(clusterSpecCodec, record.specRef);
  const listed = new Set(spec.hosts.map(({ address }) => address));
  return earlier.hosts
    .filter(({ address }) => !listed.has(address))
    .map((host) => ({ ...host, ssh: host.ssh && followedLogin(host.ssh, earlier, spec) }));
}

/** Throws only if the file is too broken for anything else to be checked. */
export async function readClusterfile(
  context: ServiceContext,
  clusterfile: Clusterfile | undefined,
  expectedName: string,
): Promise<ReadClusterfile> {
  if (!clusterfile) {
    throw badInput({ code: "NO_CLUSTERFILE", message: "the request has no Clusterfile", next: "set clusterfile.text" });
  }
  const file = clusterfile.name || "Clusterfile";
  const parsed = parseClusterfile(
    file,
    clusterfile.content ?? Buffer.from(clusterfile.text ?? ""),
    sourceOf(clusterfile.local),
  );
  if (!parsed.spec?.name) throw badInput(...parsed.problems);
  const { spec } = parsed;
  if (expectedName && expectedName !== spec.name) {
    const message = `the file describes the cluster ${spec.name}, not ${expectedName}`;
    throw badInput(...parsed.problems, { code: "WRONG_CLUSTER", file, message, next: "correct --cluster or -f" });
  }
  await requireCluster(context, spec.name, spec.agentPool);
  const hosts = [...spec.hosts, ...(await unlistedHosts(context, spec))];
  return { ...parsed, file, spec: { ...spec, hosts }, listed: spec.hosts };
}

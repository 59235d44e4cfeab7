import { type ParsedClusterfile, parseClusterfile } from "../../../lib/clusterfile/index.js";
import { clusterSpecCodec } from "../../../lib/contracts/codecs.js";
import type { Clusterfile, ClusterSpec, HostSpec, Login } from "../../../lib/contracts/types.js";
import { digestOf } from "../../../lib/digest/digest-of.js";
import { badInput, refused } from "../../../lib/errors/slipway-error.js";
import type { ServiceContext } from "../../../lib/service/service-context.js";

export interface ReadClusterfile extends ParsedClusterfile {
  file: string;
  /** With the recorded hosts that the file does not list. */
  spec: ClusterSpec;
  listed: HostSpec[];
}

function withKeys(spec: ClusterSpec, keys: Record<string, string>): ClusterSpec {
  const keyAt = new Map(Object.entries(keys));
  const withKey = (login: Login | undefined): Login | undefined =>
    login && { ...login, privateKey: keyAt.get(login.keyPath) ?? "" };
  return { ...spec, ssh: withKey(spec.ssh), hosts: spec.hosts.map((host) => ({ ...host, ssh: withKey(host.ssh) })) };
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
  const hasSharedLogin = Boolean(spec.ssh?.password || spec.ssh?.privateKey);
  // A host that had no login of its own follows the cluster's, which may have changed since.
  const follows = (host: HostSpec): boolean => hasSharedLogin && digestOf(host.ssh) === digestOf(earlier.ssh);
  return earlier.hosts
    .filter(({ address }) => !listed.has(address))
    .map((host) => (follows(host) ? { ...host, ssh: spec.ssh } : host));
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
  const parsed = parseClusterfile(file, clusterfile.content ?? Buffer.from(clusterfile.text ?? ""));
  if (!parsed.spec?.name) throw badInput(...parsed.problems);
  const spec = withKeys(parsed.spec, clusterfile.keys);
  if (expectedName && expectedName !== spec.name) {
    const message = `the file describes the cluster ${spec.name}, not ${expectedName}`;
    throw badInput(...parsed.problems, { code: "WRONG_CLUSTER", file, message, next: "correct --cluster or -f" });
  }
  const hosts = [...spec.hosts, ...(await unlistedHosts(context, spec))];
  return { ...parsed, file, spec: { ...spec, hosts }, listed: spec.hosts };
}

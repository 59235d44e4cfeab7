import { type ParsedClusterfile, parseClusterfile } from "../../../lib/clusterfile/index.js";
import { sourceOf } from "../../../lib/clusterfile/local-source.js";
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
    .map((host) => ({ ...host, ssh: host.ssh && withNewCredentials(host.ssh, earlier.ssh, spec.ssh) }));
}

function credentialsOf({ user, password, privateKey, keyPassphrase, otherKeys, sudoPassword }: Login): Partial<Login> {
  return { user, password, privateKey, keyPassphrase, otherKeys, sudoPassword };
}

/** A host that had no login of its own follows the cluster's, which may have changed since. */
function withNewCredentials(own: Login, earlier: Login | undefined, current: Login | undefined): Login {
  if (!earlier || !current || !(current.password || current.privateKey)) return own;
  const follows = (part: (login: Login) => Partial<Login>): Partial<Login> =>
    digestOf(part(own)) === digestOf(part(earlier)) ? part(current) : {};
  return {
    ...own,
    ...follows(credentialsOf),
    ...follows(({ bastions }) => ({ bastions })),
    ...follows(({ port }) => ({ port })),
  };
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
  const hosts = [...spec.hosts, ...(await unlistedHosts(context, spec))];
  return { ...parsed, file, spec: { ...spec, hosts }, listed: spec.hosts };
}

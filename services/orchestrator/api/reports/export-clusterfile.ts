import { publishAudit } from "../../../../lib/bus/audit.js";
import { isMaster, isSpare } from "../../../../lib/cluster/node-settings.js";
import type * as v1 from "../../../../lib/contracts/types.js";
import type { ClusterSpec, HostSpec } from "../../../../lib/contracts/types.js";
import { refused } from "../../../../lib/errors.js";
import { required } from "../../../../lib/format-version.js";
import type { ServiceContext } from "../../../../lib/service/service-context.js";
import { renderClusterfile } from "../../cluster/export/render-clusterfile.js";
import { savedClusterfileOf, withDeclaredNames } from "../../cluster/export/saved-clusterfile.js";
import type { Observed } from "../../cluster/observed.js";
import { Observer } from "../../cluster/observer.js";
import { requireLive } from "../../cluster/require-live.js";
import { installationOf } from "../../engine/cluster-lock.js";
import { INSTALL_UNFINISHED } from "../../planning/check-cluster.js";
import { addressesOf } from "../../planning/draft.js";
import { readTarget } from "../../workflows/index.js";

export async function exportClusterfile(
  context: ServiceContext,
  request: v1.GetClusterfileRequest,
  caller: string,
): Promise<v1.GetClusterfileResponse> {
  const { spec: own } = await readTarget(context, request);
  const { name: cluster, agentPool: pool } = own;
  const observer = new Observer(context, own);
  await observer.findCluster();
  const { observed } = observer;
  if (!requireLive(cluster, observed).state) throw refused(INSTALL_UNFINISHED);
  const saved = observed.live?.clusterfile;
  if (request.clusterfile && !saved?.spec) {
    const message = "the cluster holds no copy of its Clusterfile, which may be too large for a Secret";
    throw refused({ code: "NO_SAVED_CLUSTERFILE", message, next: "export it where it is on record, without -f" });
  }
  const isOurs = saved?.writer === (await installationOf(context));
  const { spec, secrets } = desiredState(own, observed, isOurs && !request.clusterfile);
  await publishAudit(context.bus, "clusterfile-read", { cluster, pool, caller });
  return { clusterfile: renderClusterfile(spec, secrets), secrets };
}

export interface DesiredState {
  spec: ClusterSpec;
  secrets: string[];
}

/**
 * Pure. Members and the image come from the live cluster, and the ways in from `own`. The rest is the cluster's copy,
 * unless `own` is known to be as new: an edit that gave a plan nothing to do has not reached that copy.
 */
export function desiredState(own: ClusterSpec, { live, hosts }: Observed, isOwnCurrent: boolean): DesiredState {
  const saved = live?.clusterfile?.spec && !isOwnCurrent ? live.clusterfile : savedClusterfileOf(own);
  const spec = required(saved.spec, "the saved Clusterfile");
  const told = new Map(spec.hosts.map((host) => [host.address, host]));
  const members = [...hosts.values()].flatMap(({ address, node, spec: listed }) => {
    const settings = live ? node?.record : listed;
    if (!settings || isSpare(settings)) return [];
    const { roles, labels, taints } = settings;
    return { ...listed, roles, labels, taints, env: told.get(address)?.env ?? {} };
  });
  // The same file, whichever master it is asked of.
  const rank = (host: HostSpec): string => `${isMaster(host) ? 0 : 1} ${host.address}`;
  members.sort((a, b) => rank(a).localeCompare(rank(b), "en", { numeric: true }));
  const isMember = new Set(addressesOf(members));
  const spares = spec.hosts
    .filter((host) => isSpare(host) && !isMember.has(host.address))
    .map((host) => ({ ...host, ssh: hosts.get(host.address)?.spec.ssh }));
  const image = live?.state?.upgrade?.image ?? live?.state?.image ?? own.image;
  const whole = { ...spec, image, agentPool: own.agentPool, ssh: own.ssh, hosts: [...members, ...spares] };
  // Nodes and logins hold declared values in the clear, and so does a copy that an earlier release left in the cluster.
  return withDeclaredNames(whole, saved.secrets, own.secrets);
}

import { isMaster, isSpare } from "../../../lib/cluster/node-settings.js";
import { savedClusterfileOf, withDeclaredNames } from "../../../lib/clusterfile/export/saved-clusterfile.js";
import type { ClusterSpec, HostSpec } from "../../../lib/contracts/types.js";
import { required } from "../../../lib/format-version.js";
import type { Observed } from "../observe/observed.js";
import { addressesOf } from "../plan/work.js";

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

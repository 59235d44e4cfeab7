import { isMaster } from "../../../../lib/cluster/node-settings.js";
import type { Recipe, Topology } from "../../../../lib/contracts/types.js";
import { addressesOf, gatewaysOf, type Observed, replicaHolders } from "../../cluster/observed.js";
import type { Membership } from "../../planning/draft.js";

/** The cluster's masters and replicas after each part of a plan. */
export interface Topologies {
  withoutDead: Topology;
  grown: Topology;
  final: Topology;
}

const union = (...lists: string[][]): string[] => [...new Set(lists.flat())];
const without = (list: string[], removed: string[]): string[] => list.filter((address) => !removed.includes(address));

export function topologiesOf(
  recipe: Recipe,
  observed: Observed,
  { staying, joining, leaving, dead }: Membership,
): Topologies {
  const controlPlanes = (observed.live?.nodes ?? []).filter(({ controlPlane, address }) => controlPlane && address);
  const [deadMasters, leavingMasters] = [addressesOf(dead.filter(isMaster)), addressesOf(leaving.filter(isMaster))];
  const newMasters = addressesOf(joining.filter(isMaster));
  const members = addressesOf([...staying, ...leaving].filter((host) => isMaster(host) && host.nodeName));
  const reachable = gatewaysOf(recipe.cluster, observed).map(({ address }) => address);
  const registrySources = addressesOf(replicaHolders(observed));
  const current = observed.live?.state?.registryHosts ?? [];

  /** Picks the one replica under `ha: false`. The registry moves only when it must, and then to a master that stays. */
  const soleRegistry = (candidates: string[]): string[] => {
    const rank = (address: string): string =>
      [
        !current.includes(address),
        !reachable.includes(address) && !newMasters.includes(address),
        leavingMasters.includes(address),
        !registrySources.includes(address),
      ]
        .map(Number)
        .join();
    return candidates.toSorted((a, b) => rank(a).localeCompare(rank(b))).slice(0, 1);
  };
  const first = soleRegistry(members.length > 0 ? members : newMasters);

  const topologyWith = (added: string[], removed: string[]): Topology => {
    const candidates = without(union(members, added), removed);
    const stays = first.some((address) => candidates.includes(address));
    const replicas = recipe.registry?.ha ? candidates : stays ? first : soleRegistry(candidates);
    return {
      masters: without(union(without(addressesOf(controlPlanes), deadMasters), added), removed),
      registryHosts: recipe.registry?.external ? [] : replicas,
      gateways: without(union(without(reachable, deadMasters), added), removed),
      registrySources,
    };
  };
  return {
    withoutDead: topologyWith([], []),
    grown: topologyWith(newMasters, []),
    final: topologyWith(newMasters, leavingMasters),
  };
}

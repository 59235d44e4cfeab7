import { isMaster } from "../../../lib/cluster/node-settings.js";
import type { Host, Recipe, Topology } from "../../../lib/contracts/types.js";
import { gatewaysOf, type Observed } from "../observe/observed.js";

export interface Membership {
  staying: Host[];
  joining: Host[];
  leaving: Host[];
  dead: Host[];
}

/** The cluster's shape after each part of a plan. */
export interface Shapes {
  withoutDead: Topology;
  grown: Topology;
  final: Topology;
}

const addressesOf = (hosts: Host[]): string[] => hosts.map(({ address }) => address);
const union = (...lists: string[][]): string[] => [...new Set(lists.flat())];
const without = (list: string[], removed: string[]): string[] => list.filter((address) => !removed.includes(address));

export function shapesOf(recipe: Recipe, observed: Observed, { staying, joining, leaving, dead }: Membership): Shapes {
  const controlPlanes = (observed.live?.nodes ?? []).filter(({ controlPlane, address }) => controlPlane && address);
  const [deadMasters, leavingMasters] = [addressesOf(dead.filter(isMaster)), addressesOf(leaving.filter(isMaster))];
  const newMasters = addressesOf(joining.filter(isMaster));
  const members = addressesOf([...staying, ...leaving].filter((host) => isMaster(host) && host.nodeName));
  const reachable = gatewaysOf(recipe.cluster, observed).map(({ address }) => address);
  const soleRegistry = observed.live?.state?.registryHosts ?? union(reachable, newMasters).slice(0, 1);

  const shape = (added: string[], removed: string[]): Topology => {
    const replicas = recipe.registry?.ha ? without(union(members, added), removed) : soleRegistry;
    const present = without(
      controlPlanes.map(({ address }) => address),
      deadMasters,
    );
    return {
      masters: without(union(present, added), removed),
      registryHosts: recipe.registry?.external ? [] : replicas,
      gateways: without(union(without(reachable, deadMasters), added), removed),
    };
  };
  return { withoutDead: shape([], []), grown: shape(newMasters, []), final: shape(newMasters, leavingMasters) };
}

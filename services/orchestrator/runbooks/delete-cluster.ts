import { isMaster } from "../../../lib/cluster/node-settings.js";
import type { Host, Recipe, Stage } from "../../../lib/contracts/types.js";
import { cleanUpHosts } from "./remove-hosts.js";
import { NO_CLUSTER, stagesFor } from "./stage.js";

/** Needs no API server, so that a broken cluster can be deleted too. */
export function deleteCluster(recipe: Recipe, hosts: Host[], joined: Host[]): Stage[] {
  const { each, hostHooks, clusterHooks } = stagesFor(recipe, NO_CLUSTER);
  const lead = hosts.find(isMaster);
  return [
    // It may need the cluster, and has had its turn if an earlier delete has reset the masters.
    clusterHooks("pre-uninstall", joined.find(isMaster)),
    hostHooks("pre-clean-host", hosts),
    each("reset", hosts, { waitFor: ["pre-clean-host"] }),
    cleanUpHosts(recipe, hosts, clusterHooks("post-uninstall", lead)),
  ].flat();
}

import { isMaster } from "../../../lib/cluster/node-settings.js";
import type { Host, Recipe, Stage } from "../../../lib/contracts/types.js";
import { stagesFor } from "./stage.js";

/** Needs no API server, so that a broken cluster can be deleted too. */
export function deleteCluster(recipe: Recipe, hosts: Host[], joined: Host[]): Stage[] {
  const { each, hostHooks, clusterHooks } = stagesFor(recipe, { masters: [], registryHosts: [], gateways: [] });
  const lead = hosts.find(isMaster);
  return [
    // It may need the cluster, and has had its turn if an earlier delete has reset the masters.
    clusterHooks("pre-uninstall", joined.find(isMaster)),
    hostHooks("pre-clean-host", hosts),
    each("reset", hosts, { waitFor: ["pre-clean-host"] }),
    each("remove-registry", hosts),
    each("remove-registry-client", hosts),
    each("remove-api-proxy", hosts),
    each("remove-container-runtime", hosts),
    hostHooks("post-clean-host", hosts),
    clusterHooks("post-uninstall", lead),
    each("remove-host-aliases", hosts),
    each("remove-rootfs", hosts),
    each("release-host", hosts),
  ].flat();
}

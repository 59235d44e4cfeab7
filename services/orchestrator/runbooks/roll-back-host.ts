import type { Host, Recipe, Stage, Topology } from "../../../lib/contracts/types.js";
import { stagesFor } from "./stage.js";

/** Puts a host that failed to join back as it was found. */
export function rollBackHost(recipe: Recipe, topology: Topology, hosts: Host[]): Stage[] {
  const { each } = stagesFor(recipe, topology);
  return [
    each("leave-etcd", hosts, { undoes: "join-master" }),
    each("reset", hosts, { undoes: "init" }),
    each("reset", hosts, { undoes: "join-master" }),
    each("reset", hosts, { undoes: "join-worker" }),
    each("delete-node", hosts, { undoes: "join-master" }),
    each("delete-node", hosts, { undoes: "join-worker" }),
    each("remove-api-proxy", hosts, { undoes: "api-proxy" }),
    each("remove-registry-client", hosts, { undoes: "registry-client" }),
    each("remove-registry", hosts, { undoes: "registry" }),
    each("remove-container-runtime", hosts, { undoes: "container-runtime" }),
    each("remove-host-aliases", hosts, { undoes: "host-aliases" }),
    each("remove-rootfs", hosts, { undoes: "rootfs" }),
    each("release-host", hosts, { undoes: "preflight" }),
  ].flat();
}

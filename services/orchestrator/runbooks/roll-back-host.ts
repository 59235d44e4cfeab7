import type { Host, Recipe, Stage, Topology } from "../../../lib/contracts/types.js";
import { stagesFor } from "./stage.js";

/** Puts a host that failed to join back as it was found. */
export function rollBackHost(recipe: Recipe, topology: Topology, hosts: Host[]): Stage[] {
  const { each } = stagesFor(recipe, topology);
  return [
    each("save-logs", hosts, { undoes: "container-runtime", bestEffort: true }),
    each("leave-etcd", hosts, { undoes: "join-master" }),
    each("reset", hosts, { undoes: "init" }),
    each("reset", hosts, { undoes: "register-master" }),
    each("reset", hosts, { undoes: "join-master" }),
    each("reset", hosts, { undoes: "join-worker" }),
    // A host that died in mid-join cannot be reset, and its Node must go all the same.
    each("delete-node", hosts, { undoes: "register-master", followsThrough: true }),
    each("delete-node", hosts, { undoes: "join-master", followsThrough: true }),
    each("delete-node", hosts, { undoes: "join-worker", followsThrough: true }),
    each("remove-api-proxy", hosts, { undoes: "api-proxy" }),
    each("remove-registry-client", hosts, { undoes: "registry-client" }),
    each("remove-registry", hosts, { undoes: "registry" }),
    each("remove-container-runtime", hosts, { undoes: "container-runtime" }),
    each("remove-host-aliases", hosts, { undoes: "host-aliases" }),
    each("remove-rootfs", hosts, { undoes: "rootfs" }),
    each("release-host", hosts, { undoes: "preflight" }),
  ].flat();
}

import type { Host, Recipe, Stage, Topology } from "../../../lib/contracts/types.js";
import { stagesFor } from "./stage.js";

export interface Renewal {
  masters: Host[];
  /** Those whose kubelet has not renewed its own. */
  workers: Host[];
  replicas: Host[];
  /** With an expired certificate, a master may not be able to work until the others have been renewed too. */
  isWorking: boolean;
}

/** Each master's API server is back before the next one restarts. */
export function renewOneByOne(
  recipe: Recipe,
  topology: Topology,
  masters: Host[],
  { vital } = { vital: true },
): Stage[] {
  const { each } = stagesFor(recipe, topology);
  const rules = { barrier: true, vital };
  return masters.flatMap((master) => [
    ...each("renew-certificates", [master], rules),
    ...each("api-ready", [master], rules),
  ]);
}

export function renewCertificates(recipe: Recipe, topology: Topology, renewal: Renewal): Stage[] {
  const { each, once } = stagesFor(recipe, topology);
  const { masters, workers, replicas, isWorking } = renewal;
  return [
    // First, since a control plane that restarts may have to pull.
    replicas.length > 0 ? once("registry-authority") : [],
    each("registry", replicas, { waitFor: ["registry-authority"], atOnce: 1 }),
    isWorking ? renewOneByOne(recipe, topology, masters) : [],
    each("renew-certificates", isWorking ? [] : masters, { atOnce: 1 }),
    each("api-ready", isWorking ? [] : masters, { barrier: true }),
    each("renew-certificates", workers),
    each("kubelet", workers),
    each("node-ready", workers),
    once("save-certificate-settings", { barrier: true }),
  ].flat();
}

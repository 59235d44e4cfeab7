import { selfContained } from "../../../lib/cluster/kubeconfig.js";
import { isClusterName } from "../../../lib/clusterfile/names.js";
import { show } from "../../../lib/clusterfile/report.js";
import { clusterSpecCodec, recipeCodec } from "../../../lib/contracts/codecs.js";
import { badInput } from "../../../lib/errors/slipway-error.js";
import type { Intent, Workflow } from "./intent.js";

/** A cluster that Slipway did not install has no hosts, no image and no record. */
export function byKubeconfig(workflow: Workflow, cluster: string, kubeconfig: string): Intent {
  const spelled = selfContained(kubeconfig)
    .name.replace(/[^\w-]+/g, "-")
    .slice(0, 63);
  const name = cluster || spelled;
  if (!isClusterName(name))
    throw badInput({
      code: "INVALID_CLUSTER_NAME",
      message: `${show(name)} is not a cluster name`,
      next: "give one with --cluster",
    });
  return {
    ...{
      workflow,
      spec: clusterSpecCodec.create({ name, agentPool: "default" }),
      recipe: recipeCodec.create({ cluster: name }),
    },
    ...{ listed: [], listedEarlier: [], unwanted: [], waivedChecks: [], problems: [], warnings: [] },
    ...{ exact: false, allowRemoval: false, file: "", hostLines: new Map() },
  };
}

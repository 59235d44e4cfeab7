import { selfContained } from "../../../lib/config/kubeconfig.js";
import { clusterSpecCodec, recipeCodec } from "../../../lib/contracts/codecs.js";
import { badInput } from "../../../lib/errors.js";
import { show } from "../../../lib/messages.js";
import { isClusterName } from "../../../lib/names.js";
import type { ServiceContext } from "../../../lib/service/service-context.js";
import { requireCluster } from "../access/require-cluster.js";
import type { Intent, Workflow } from "./intent.js";

/** A cluster that Slipway did not install has no hosts, no image and no record. */
export async function byKubeconfig(
  context: ServiceContext,
  workflow: Workflow,
  cluster: string,
  kubeconfig: string,
): Promise<Intent> {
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
  await requireCluster(context, name, "default");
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

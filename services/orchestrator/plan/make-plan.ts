import { clusterSpecCodec, planCodec, recipeCodec } from "../../../lib/contracts/codecs.js";
import { FORMAT_VERSION } from "../../../lib/contracts/format-version.js";
import type { Plan, PlanSummary } from "../../../lib/contracts/types.js";
import { digestOf } from "../../../lib/digest/digest-of.js";
import type { ServiceContext } from "../../../lib/service/service-context.js";
import type { Intent } from "../intent/intent.js";
import { observeFor } from "../observe/observe-for.js";
import { planChange } from "./plan-change.js";
import { planDelete } from "./plan-delete.js";

export async function makePlan(context: ServiceContext, intent: Intent): Promise<Plan> {
  const deletesCluster = intent.workflow === "delete";
  const observed = await observeFor(context, intent);
  const { plan, recipe, hostsToRecord } = (deletesCluster ? planDelete : planChange)(intent, observed);
  const { name: cluster, agentPool: pool } = intent.spec;
  return planCodec.create({
    ...plan,
    version: FORMAT_VERSION,
    cluster,
    pool,
    deletesCluster,
    image: recipe.image,
    imageDigest: recipe.imageDigest,
    recipeRef: await context.vault.put(pool, recipeCodec, recipe),
    specRef: await context.vault.put(pool, clusterSpecCodec, { ...intent.spec, hosts: hostsToRecord }),
  });
}

/** Of what the plan does. The wording of a warning, or which master answers first, may differ between two looks. */
export function planDigest({ cluster, clusterId, recipeRef, changes, stages, hosts }: Plan): string {
  const work = stages.map(({ topology, hosts: addresses, ...rules }) => [
    rules,
    addresses.map((address) => hosts[address]),
    topology?.masters.toSorted(),
  ]);
  return `sha256:${digestOf([cluster, clusterId, recipeRef, changes, work])}`;
}

export function summarisePlan(plan: Plan, digest: string): PlanSummary {
  const { cluster, image, imageDigest, changes, warnings } = plan;
  const steps = plan.stages.flatMap(({ phase, hosts }) =>
    (hosts.length > 0 ? hosts : [""]).map((host) => ({ phase, host })),
  );
  return { cluster, digest, image, imageDigest, changes, steps, warnings };
}

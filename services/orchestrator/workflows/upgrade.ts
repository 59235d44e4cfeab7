import { type PolicyFault, policyFaults, policyOf } from "../../../lib/cluster/rollout-policy.js";
import { recipeCodec } from "../../../lib/contracts/codecs.js";
import type { Hook, RolloutPolicy, SurgeRequest, UpgradeRequest } from "../../../lib/contracts/types.js";
import { badInput } from "../../../lib/errors.js";
import type { ServiceContext } from "../../../lib/service/service-context.js";
import type { Intent } from "../cluster/desired-cluster.js";
import { asItStands, byKubeconfig, onImage, wholeCluster } from "../cluster/read-cluster.js";

const FLAGS: Record<PolicyFault["field"], string> = {
  maxUnavailable: "--max-unavailable",
  timeout: "--drain-timeout",
  force: "--drain-force",
  budgetTimeout: "--drain-budget-timeout",
  ignoredNamespaces: "--drain-ignore-namespace",
  provider: "--provider",
  onTimeout: "--on-surge-timeout",
  cluster: "--machine-cluster",
};

/** Adds the request's settings to the Clusterfile's. Their faults need no look at any host. */
export function overriding(intent: Intent, policy: Partial<RolloutPolicy> | undefined): Intent {
  const faults = intent.problems.length > 0 ? [] : policyFaults(policyOf(intent.spec.policy, policy));
  if (faults.length === 0) return { ...intent, policy };
  throw badInput(
    ...faults.map(({ field, what, next }) => ({
      code: "INVALID_POLICY",
      message: `${field} (${FLAGS[field]}) ${what}`,
      next,
    })),
  );
}

/** As in sealer, the hooks of a rollback are those of the image that is being left. */
async function withRollbackHooks(context: ServiceContext, intent: Intent): Promise<Intent> {
  const record = await context.records.clusters.get(intent.spec.name);
  const { recipe } = intent;
  if (!record || !recipe) return intent;
  const left = await context.vault.get(recipeCodec, record.recipeRef);
  const isRollback = ({ phase }: Hook): boolean => phase === "rollback";
  const isNew = (hook: Hook): boolean => !left.hooks.some(({ name }) => name === hook.name);
  const hooks = [...recipe.hooks.filter((hook) => !isRollback(hook) || isNew(hook)), ...left.hooks.filter(isRollback)];
  return { ...intent, recipe: { ...recipe, hooks } };
}

export async function upgradeIntent(context: ServiceContext, request: UpgradeRequest): Promise<Intent> {
  const { clusterfile, image, rollback, policy } = request;
  if (policy?.surge?.kubeconfig)
    throw badInput({ code: "INVALID_POLICY", message: "an upgrade takes no kubeconfig", next: "leave it out" });
  if (!clusterfile && !image)
    throw badInput({
      code: "NO_IMAGE",
      message: "the request names no image",
      next: "give an image, or a Clusterfile",
    });
  const found = await wholeCluster(context, rollback ? "rollback" : "upgrade", request);
  const intent = asItStands(clusterfile ? found : await onImage(context, found, image));
  return overriding(rollback ? await withRollbackHooks(context, intent) : intent, policy);
}

export async function surgeIntent(
  context: ServiceContext,
  request: Pick<SurgeRequest, "cluster" | "clusterfile" | "release" | "evenIfNeeded"> & {
    policy: Partial<RolloutPolicy> | undefined;
  },
): Promise<Intent> {
  const { cluster, release, evenIfNeeded, policy } = request;
  const workflow = release ? "surge-down" : "surge-up";
  const kubeconfig = policy?.surge?.kubeconfig;
  const intent = kubeconfig
    ? await byKubeconfig(context, workflow, cluster, kubeconfig)
    : asItStands(await wholeCluster(context, workflow, request));
  // Only an upgrade has anything to go on with.
  const surge = { ...policyOf(intent.spec.policy, policy).surge, onTimeout: "stop" };
  return overriding({ ...intent, evenIfNeeded }, { ...policy, surge });
}

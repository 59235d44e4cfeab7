import { builtInEnvNames } from "../../../lib/clusterfile/env.js";
import { recipeCodec } from "../../../lib/contracts/codecs.js";
import { hasTrait } from "../../../lib/contracts/phases.js";
import type { ClusterSpec, Plan, Recipe } from "../../../lib/contracts/types.js";
import { refused, SlipwayError } from "../../../lib/errors.js";
import { requireIntactBlob } from "../../../lib/service/image-client.js";
import type { ServiceContext } from "../../../lib/service/service-context.js";
import { factsOf, type Observed } from "../cluster/observed.js";
import { distrustOf, hasTrustedKeys } from "../cluster/stored-images.js";
import type { Draft } from "../planning/draft.js";
import type { Task, WorkflowTrait } from "../planning/workflow.js";

// With trusted keys set, every plan passes through this file, whatever its workflow and however its image was stored.

type Steps = Pick<Plan, "stages" | "changes" | "leavingHosts">;

/** A damaged layer would otherwise be found only while it is sent, after hosts have been changed. */
async function requireIntact(context: ServiceContext, pool: string, { layers, imageHolders }: Recipe): Promise<void> {
  const digests = Object.values(layers).flatMap((list) => list.layers.map(({ digest }) => digest));
  for (const digest of new Set(digests)) await requireIntactBlob(context, pool, imageHolders, digest);
}

/** A master that takes the registry over from a leaving one only gets the container images that the cluster has now. */
function deliversImage({ stages, leavingHosts }: Steps): boolean {
  const isTakeover = (phase: string): boolean => phase === "registry-files" && leavingHosts.length > 0;
  return stages.some(({ phase }) => hasTrait(phase, "deliversImage") && !isTakeover(phase));
}

const removesSomething = ({ changes, leavingHosts }: Steps): boolean =>
  leavingHosts.length > 0 || changes.some(({ action }) => /^(remove|revoke)-/.test(action));

function isOnCluster({ imageDigest }: Recipe, { live, hosts }: Observed): boolean {
  const onHosts = [...hosts.values()].map((host) => factsOf(host)?.imageDigest);
  return [live?.state?.imageDigest, ...onHosts].includes(imageDigest);
}

/** A delete runs the uninstallers that are on the hosts. Only the hooks and the env come from the image in the store. */
function withoutImageCode(recipe: Recipe, spec: ClusterSpec): Recipe {
  const isOwn = ([name]: [string, string]): boolean => Object.hasOwn(spec.env, name) || builtInEnvNames.has(name);
  return {
    ...recipe,
    hooks: recipe.hooks.filter(({ script }) => spec.hooks.some((own) => own.script === script)),
    env: Object.fromEntries(Object.entries(recipe.env).filter(isOwn)),
  };
}

/**
 * Runs a planner, and refuses its plan if that would bring an untrusted or altered image to a host. A plan that only
 * works on what the cluster runs already, such as a removal, gets a warning instead.
 */
export async function planWithTrust<Planned extends Pick<Draft, "plan">>(
  context: ServiceContext,
  { task, observed, traits }: { task: Task; observed: Observed; traits: WorkflowTrait[] },
  planner: (task: Task) => Planned | Promise<Planned>,
): Promise<Planned> {
  const { recipe, spec } = task.terms;
  if (!hasTrustedKeys(context) || !recipe?.imageDigest) return planner(task);
  const problems = await distrustOf(context, recipe);
  if (problems.length === 0) {
    const draft = await planner(task);
    if (deliversImage(draft.plan)) await requireIntact(context, spec.agentPool, recipe);
    return draft;
  }
  const warned = (draft: Planned, consequence: string): Planned => {
    const warnings = problems.map((each) => ({ ...each, message: `${each.message}; ${consequence}` }));
    return { ...draft, plan: { ...draft.plan, warnings: [...draft.plan.warnings, ...warnings] } };
  };
  const [isRunning, goesOn] = [
    isOnCluster(recipe, observed),
    "the cluster has that image already, so this plan may run",
  ];
  if (traits.includes("deletesCluster") && !isRunning) {
    const terms = { ...task.terms, recipe: withoutImageCode(recipe, spec) };
    return warned(await planner({ ...task, terms }), "the image's own hooks are left out");
  }
  if (traits.includes("deletesCluster") || traits.includes("onlyRemoves")) return warned(await planner(task), goesOn);
  if (!isRunning) throw refused(...problems);
  const draft = await Promise.resolve(task)
    .then(planner)
    .catch((error: unknown) => {
      throw error instanceof SlipwayError ? new SlipwayError(error.kind, [...error.problems, ...problems]) : error;
    });
  if (deliversImage(draft.plan) || (traits.includes("appliesFile") && !removesSomething(draft.plan)))
    throw refused(...problems);
  return warned(draft, goesOn);
}

/** The keys may have been set or changed since the plan was made. */
export async function requireTrustToResume(context: ServiceContext, plan: Plan): Promise<void> {
  if (!hasTrustedKeys(context) || !deliversImage(plan)) return;
  const recipe = await context.vault.get(recipeCodec, plan.recipeRef);
  const problems = await distrustOf(context, recipe);
  if (problems.length > 0) throw refused(...problems);
}

import { builtInEnvNames } from "../../../lib/clusterfile/env.js";
import { recipeCodec } from "../../../lib/contracts/codecs.js";
import { hasTrait } from "../../../lib/contracts/phases.js";
import type { ClusterSpec, Plan, Problem, Recipe } from "../../../lib/contracts/types.js";
import { refused, required } from "../../../lib/errors.js";
import { requireIntactBlob } from "../../../lib/service/image-client.js";
import type { ServiceContext } from "../../../lib/service/service-context.js";
import { INPUT } from "../../../lib/steps/inputs.js";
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

/** Returns the references of the recipes whose images the plan delivers. An empty one stands for the plan's own. */
function deliveredBy({ stages, leavingHosts }: Steps): string[] {
  // A master that takes the registry over from a leaving one only gets the container images that the cluster has now.
  const isTakeover = (phase: string): boolean => phase === "registry-files" && leavingHosts.length > 0;
  const delivering = stages.filter(({ phase }) => hasTrait(phase, "deliversImage") && !isTakeover(phase));
  return [...new Set(delivering.map((command) => INPUT.recipe.read({ command })))];
}

const removesSomething = ({ changes, leavingHosts }: Steps): boolean =>
  leavingHosts.length > 0 || changes.some(({ action }) => /^(remove|revoke)-/.test(action));

function isOnCluster({ imageDigest }: Recipe, { live, hosts }: Observed): boolean {
  const onHosts = [...hosts.values()].map((host) => factsOf(host)?.imageDigest);
  const ofApps = live?.apps.map((app) => app.imageDigest) ?? [];
  return [live?.state?.imageDigest, ...onHosts, ...ofApps].includes(imageDigest);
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

/** Returns the problems of each image that is not trusted, among the request's own and the app images that it names. */
async function distrusted(context: ServiceContext, task: Task, observed: Observed): Promise<Map<Recipe, Problem[]>> {
  const recipes = [task.terms.recipe, ...(observed.apps?.images.map(({ recipe }) => recipe) ?? [])];
  const found = new Map<Recipe, Problem[]>();
  for (const recipe of new Map(recipes.map((each) => [each?.imageDigest, each])).values()) {
    const problems = recipe?.imageDigest ? await distrustOf(context, recipe) : [];
    if (recipe && problems.length > 0) found.set(recipe, problems);
  }
  return found;
}

/**
 * Runs a planner, and refuses its plan if that would bring an untrusted or altered image to a host. A plan that only
 * works on what the cluster runs already, such as a removal, gets a warning instead.
 */
export async function planWithTrust<Planned extends Pick<Draft, "plan" | "recipe">>(
  context: ServiceContext,
  { task, observed, traits }: { task: Task; observed: Observed; traits: WorkflowTrait[] },
  planner: (task: Task) => Planned | Promise<Planned>,
): Promise<Planned> {
  if (!hasTrustedKeys(context)) return planner(task);
  const { recipe, spec } = task.terms;
  const untrusted = await distrusted(context, task, observed);
  const problems = [...untrusted.values()].flat();
  const hasNewImage = [...untrusted.keys()].some((each) => !isOnCluster(each, observed));
  const warned = (
    draft: Planned,
    consequence = "this plan brings the cluster no new image, so it may run",
  ): Planned => {
    const warnings = problems.map((each) => ({ ...each, message: `${each.message}; ${consequence}` }));
    return { ...draft, plan: { ...draft.plan, warnings: [...draft.plan.warnings, ...warnings] } };
  };
  if (traits.includes("deletesCluster") && recipe && hasNewImage) {
    const terms = { ...task.terms, recipe: withoutImageCode(recipe, spec) };
    return warned(await planner({ ...task, terms }), "the image's own hooks are left out");
  }
  if (traits.includes("deletesCluster") || traits.includes("onlyRemoves")) return warned(await planner(task));
  if (hasNewImage) throw refused(...problems);

  const draft = await planner(task);
  const delivered = deliveredBy(draft.plan).map((reference) => {
    const app = observed.apps?.images.find(({ recipeRef }) => recipeRef === reference);
    return reference ? required(app, "the app image of a stage").recipe : draft.recipe;
  });
  const isDelivered = (each: Recipe): boolean => delivered.some(({ imageDigest }) => imageDigest === each.imageDigest);
  const asksForImages = (traits.includes("appliesFile") || draft.recipe.isAppImage) && !removesSomething(draft.plan);
  if ([...untrusted.keys()].some((each) => asksForImages || isDelivered(each))) throw refused(...problems);
  for (const each of delivered) await requireIntact(context, spec.agentPool, each);
  return warned(draft);
}

/** The keys may have been set or changed since the plan was made. */
export async function requireTrustToResume(context: ServiceContext, plan: Plan): Promise<void> {
  for (const reference of hasTrustedKeys(context) ? deliveredBy(plan) : []) {
    const problems = await distrustOf(context, await context.vault.get(recipeCodec, reference || plan.recipeRef));
    if (problems.length > 0) throw refused(...problems);
  }
}

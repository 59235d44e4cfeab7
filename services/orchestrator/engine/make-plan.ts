import type { Vault } from "../../../lib/bus/vault.js";
import { distributionOf } from "../../../lib/cluster/distribution.js";
import { isMaster } from "../../../lib/cluster/node-settings.js";
import { withSecretsOf } from "../../../lib/clusterfile/placeholders.js";
import { clusterSpecCodec, planCodec, recipeCodec } from "../../../lib/contracts/codecs.js";
import type { ClusterSpec, Difference, Plan, PlanRequest, PlanSummary } from "../../../lib/contracts/types.js";
import { digestOf } from "../../../lib/digest.js";
import { badInput } from "../../../lib/errors.js";
import { FORMAT_VERSION } from "../../../lib/format-version.js";
import { scrub, scrubError, scrubProblems, secretsOf } from "../../../lib/secrets/scrub.js";
import type { ServiceContext } from "../../../lib/service/service-context.js";
import { INPUT, type Inputs } from "../../../lib/steps/inputs.js";
import { type DesiredCluster, policyFor } from "../cluster/desired-cluster.js";
import { renderAhead } from "../cluster/file-digests.js";
import { offEventLoop } from "../cluster/in-isolation.js";
import { addressesOf, factsOf, liveSettingsOf, type Observed, type SeenHost } from "../cluster/observed.js";
import { historyAfter, savingClusterfile } from "../planning/applied-files.js";
import { withAuthority } from "../planning/authority.js";
import { checkAgeIsAtHand, checkKeysStay } from "../planning/check-encryption.js";
import { requireFittingEtcd } from "../planning/check-external-etcd.js";
import { surroundingsOf } from "../planning/cluster-network.js";
import { editsSince, hiddenEditsSince, lastApplied, type RecordedSettings } from "../planning/clusterfile-edits.js";
import { showDifferences } from "../planning/differences.js";
import type { Draft, SealedInputs } from "../planning/draft.js";
import { hooksNotRun, withEffects, withoutRepeats } from "../planning/edit-effects.js";
import { withHardening } from "../planning/hardening.js";
import { withHostDefences } from "../planning/host-defences.js";
import { withHostNetwork } from "../planning/host-network.js";
import { impactOf } from "../planning/impact.js";
import { namingOwnersFiles } from "../planning/owners-files.js";
import { applyRemovalRule } from "../planning/removal-rule.js";
import { kubeadmEdits, templateDifferences } from "../planning/rendered-edits.js";
import { withHostSettings } from "../planning/settings/with-host-settings.js";
import { withVirtualIp } from "../planning/virtual-ip.js";
import { observe, type Task, type Workflow, type WorkflowTrait } from "../planning/workflow.js";
import { WORKFLOWS, workflowAskedBy } from "../workflows/index.js";
import { planWithTrust } from "./image-trust.js";

/** Reads a request with the workflow that it asks for. */
export async function readTask(context: ServiceContext, message: PlanRequest): Promise<Task> {
  const { workflow, request, name } = workflowAskedBy(message);
  const read = await workflow.read(context, request);
  const task = "terms" in read ? read : { call: workflow.call, name, terms: read };
  await renderAhead(context, task.terms);
  return task;
}

const workflowOf = ({ call }: Task): Workflow => WORKFLOWS[call];

const traitsOf = (task: Task): WorkflowTrait[] => workflowOf(task).traits ?? [];

export const observeFor = (context: ServiceContext, task: Task): Promise<Observed> =>
  observe(context, workflowOf(task).observes, task.terms);

function requireSupport(task: Task): void {
  const [{ unsupported }, { recipe }] = [workflowOf(task), task.terms];
  const distribution = recipe && distributionOf(recipe);
  if (!distribution || !unsupported?.on(distribution)) return;
  const message = `${task.name} is not supported on ${distribution.name}`;
  throw badInput({ code: "NOT_FOR_K0S", message, next: unsupported.next });
}

/** Runs the workflow's planner, and adds what every plan needs: the removal rule, hostConfig, networking and firewalls. */
export function draftPlan(task: Task, seen: Observed): Draft {
  const workflow = workflowOf(task);
  requireSupport(task);
  requireFittingEtcd(task, workflow, seen);
  const own = withAuthority(workflow.plan(task.terms, seen), task.terms, seen);
  const { desired, observed } = own.assumed ?? { desired: task.terms, observed: seen };
  const toApprove = applyRemovalRule(desired, observed, own, workflow.mayRemove?.(task.terms) ?? []);
  const draft = { ...own, plan: { ...own.plan, warnings: [...own.plan.warnings, ...toApprove] } };
  if (draft.recipe.isAppImage) return namingOwnersFiles(draft, observed);
  const surroundings = surroundingsOf(draft, desired, observed, traitsOf(task));
  const additions = [withHardening, withHostSettings, withHostNetwork, withHostDefences, withVirtualIp];
  return namingOwnersFiles(
    additions.reduce((plan, add) => add(plan, surroundings), draft),
    observed,
  );
}

/** Runs a planner. Its changes, warnings and refusals are shown to viewers and audited, so they may quote no secret. */
function hidingSecrets({ spec, recipe }: DesiredCluster, planner: () => Draft): Draft {
  const secrets = secretsOf(spec, recipe);
  try {
    const draft = planner();
    const changes = draft.plan.changes.map((change) => ({ ...change, detail: scrub(change.detail, secrets) }));
    return { ...draft, plan: { ...draft.plan, changes, warnings: scrubProblems(draft.plan.warnings, secrets) } };
  } catch (error) {
    throw scrubError(error, secrets);
  }
}

/** A draft whose texts may be shown. */
export interface ShownDraft extends Omit<Draft, "differences" | "assumed"> {
  differences: Difference[];
}

/** What a plan that is to run needs to know of earlier ones. */
interface Past {
  appliedFiles: string[];
  recorded: RecordedSettings | undefined;
}

/** Adds how the Clusterfile differs from the last one, and the step that saves it. */
function withClusterfile(draft: Draft, task: Task, observed: Observed, { appliedFiles, recorded }: Past): Draft {
  const [{ terms }, { plan, recipe }] = [task, draft];
  // A node that moves to another address is the same host.
  const { live } = draft.assumed?.observed ?? observed;
  // An install or an adoption has no earlier file.
  if (!live?.state) return savingClusterfile(draft, terms, observed, { appliedFiles, isEdited: false });
  const visible = editsSince(lastApplied(live, recorded?.spec), terms, live, draft);
  const own = [...visible, ...(recorded ? hiddenEditsSince(recorded.spec, terms.spec) : [])];
  const subjects = new Set(own.map(({ subject }) => subject));
  const rollsOut = plan.stages.some(({ phase }) => phase === "update-settings");
  const ofImage = rollsOut ? kubeadmEdits(live.state, recipe, recorded?.recipe) : [];
  const edits = [...own, ...ofImage.filter(({ subject }) => !subjects.has(subject))];
  const differences = [
    ...withEffects(withoutRepeats(edits, draft.differences ?? []), plan),
    ...(recorded ? templateDifferences(recorded, observed, draft) : []),
    ...(draft.differences ?? []),
  ];
  const warnings = [...plan.warnings, ...hooksNotRun(own, recipe.hooks, plan)];
  const isEdited = visible.length > 0 && traitsOf(task).includes("appliesFile");
  const compared = { ...draft, plan: { ...plan, warnings }, differences };
  return savingClusterfile(compared, terms, observed, { appliedFiles, isEdited });
}

/**
 * The whole pure part of planning, and the only way to a plan that anyone may see: it hides the secrets in what it
 * returns and throws. Without `past`, as for a report of drift, the Clusterfile is neither compared nor saved.
 * Its cost depends on the caller's file, so a server runs it in a job process.
 */
export function draftToShow(task: Task, observed: Observed, past?: Past): ShownDraft {
  const { assumed: _, ...draft } = hidingSecrets(task.terms, () => {
    const own = draftPlan(task, observed);
    workflowOf(task).vet?.(task.terms, observed, own);
    return past && traitsOf(task).includes("savesClusterfile") ? withClusterfile(own, task, observed, past) : own;
  });
  const all = [task.terms, ...(past?.recorded ? [past.recorded] : [])].map(({ spec, recipe }) =>
    secretsOf(spec, recipe),
  );
  const secrets = { declared: all.flatMap((each) => each.declared), inferred: all.flatMap((each) => each.inferred) };
  return { ...draft, differences: showDifferences(draft.differences ?? [], secrets) };
}

export async function recordedSettings(
  { records, vault }: ServiceContext,
  cluster: string,
): Promise<RecordedSettings | undefined> {
  const record = await records.clusters.get(cluster);
  if (!record) return undefined;
  const spec = await vault.get(clusterSpecCodec, record.specRef);
  return { spec, recipe: await vault.get(recipeCodec, record.recipeRef) };
}

/**
 * Gives a spec the recorded settings of what a server does by itself. It is for a plan that shows no difference between
 * Clusterfiles, by which another file must not start, end or redirect backups or upkeep unseen.
 */
async function withRecordedSchedules({ records, vault }: ServiceContext, spec: ClusterSpec): Promise<ClusterSpec> {
  const record = await records.clusters.get(spec.name);
  if (record?.pool !== spec.agentPool) return spec;
  const recorded = await vault.get(clusterSpecCodec, record.specRef);
  const { backups, upkeep } = recorded;
  return withSecretsOf({ ...spec, backups, upkeep }, recorded, backups ?? {});
}

async function sealInputs(vault: Vault, pool: string, values: SealedInputs): Promise<Inputs> {
  const inputs: Inputs = {};
  // The type of SealedInputs has matched each value to its input, which Object.entries does not keep.
  for (const [name, value] of Object.entries(values) as [keyof SealedInputs, never][])
    Object.assign(inputs, await INPUT[name].write(vault, pool, value));
  return inputs;
}

/** A plan, and what its reviewer sees beside it. Only the plan is digested and stored. */
export interface Proposal {
  plan: Plan;
  review: Pick<PlanSummary, "differences" | "impact">;
}

/** Plans a task, and stores the secrets that the plan refers to. */
export async function proposePlan(context: ServiceContext, task: Task, observed: Observed): Promise<Proposal> {
  const [{ vault }, { terms }, traits] = [context, task, traitsOf(task)];
  const appliedFiles = historyAfter(terms, observed, traits);
  const planner = offEventLoop(context, "engine/make-plan.js", { draftToShow });
  const recorded = traits.includes("savesClusterfile") ? await recordedSettings(context, terms.spec.name) : undefined;
  const { differences, ...draft } = await planWithTrust(context, { task, observed, traits }, (trusted) =>
    planner.draftToShow(trusted, observed, { appliedFiles, recorded }),
  );
  // These checks follow the planner, since each takes a further look that most plans do not need.
  await checkKeysStay(context, terms, observed, draft);
  await checkAgeIsAtHand(context, terms.spec.agentPool, observed, draft);
  const { plan, recipe, hostsToRecord, sealedInputs } = draft;
  const { name: cluster, agentPool: pool } = terms.spec;
  const isInvolved = new Set(addressesOf(hostsToRecord));
  const isOrWasMaster = ({ address, node }: SeenHost): boolean =>
    [plan.hosts[address], node?.record].some((host) => host && isMaster(host));
  const masters = [...observed.hosts.values()].filter(
    (host) => factsOf(host) && isInvolved.has(host.address) && isOrWasMaster(host),
  );
  const spec = traits.includes("savesClusterfile") ? terms.spec : await withRecordedSchedules(context, terms.spec);
  const sealed = planCodec.create({
    ...plan,
    inputs: {
      ...INPUT.apiEndpoint.write(String(liveSettingsOf(observed.live).controlPlaneEndpoint ?? "")),
      ...plan.inputs,
      ...INPUT.waivedChecks.write(terms.waivedChecks),
      ...(await sealInputs(vault, pool, { policy: policyFor(terms), ...sealedInputs })),
    },
    version: FORMAT_VERSION,
    cluster,
    pool,
    deletesCluster: traits.includes("deletesCluster"),
    keepsRecord: plan.keepsRecord || recipe.isAppImage,
    // A plan that does nothing leaves no trace on any host.
    lockHosts: plan.stages.length > 0 ? addressesOf(masters) : [],
    knownChanges: [...new Set(masters.map((host) => factsOf(host)?.lastChange ?? ""))],
    listedHosts: traits.includes("listsHosts") && terms.exact ? addressesOf(terms.listed) : [],
    appliedFiles,
    image: recipe.image,
    imageDigest: recipe.imageDigest,
    recipeRef: await vault.put(pool, recipeCodec, recipe),
    specRef: await vault.put(pool, clusterSpecCodec, { ...spec, hosts: hostsToRecord }),
  });
  return { plan: sealed, review: { differences, impact: impactOf(plan, recipe) } };
}

/** The plan alone, for what must hold no old or new value. */
export const makePlan = async (context: ServiceContext, task: Task, observed: Observed): Promise<Plan> =>
  (await proposePlan(context, task, observed)).plan;

/** Digests only what the plan does, since warnings and the order of the gateways may differ between two looks. */
export function planDigest({ cluster, clusterId, recipeRef, changes, stages, hosts, inputs }: Plan): string {
  const work = stages.map(({ topology, hosts: addresses, ...rules }) => [
    rules,
    addresses.map((address) => hosts[address]),
    topology?.masters.toSorted(),
  ]);
  return `sha256:${digestOf([cluster, clusterId, recipeRef, changes, work, inputs])}`;
}

export function summarisePlan(
  plan: Pick<Plan, "cluster" | "image" | "imageDigest" | "changes" | "warnings" | "stages">,
  digest: string,
): PlanSummary {
  const { cluster, image, imageDigest, changes, warnings } = plan;
  const steps = plan.stages.flatMap(({ phase, hosts, subject }) =>
    (hosts.length > 0 ? hosts : [""]).map((host) => ({ phase, host, subject })),
  );
  return { cluster, digest, image, imageDigest, changes, steps, warnings, differences: [], impact: undefined };
}

import { notPermitted } from "../../../../lib/config/access-scope.js";
import type { ApplyRequest, ClusterSpec, PlanSummary, Problem } from "../../../../lib/contracts/types.js";
import { badInput, problem, required, SlipwayError } from "../../../../lib/errors.js";
import { scrubProblems, secretsOf } from "../../../../lib/secrets/scrub.js";
import type { ServiceContext } from "../../../../lib/service/service-context.js";
import { inIsolation, offEventLoop } from "../../cluster/in-isolation.js";
import { addressesOf } from "../../cluster/observed.js";
import { Observer } from "../../cluster/observer.js";
import { fromClusterfile, loadRecipe } from "../../cluster/read-cluster.js";
import type { ReadClusterfile } from "../../cluster/read-target.js";
import { recordedAddresses } from "../../cluster/resolve-hosts.js";
import { planWithTrust } from "../../engine/image-trust.js";
import { draftToShow, observeFor, recordedSettings, summarisePlan } from "../../engine/make-plan.js";
import { SAVING } from "../../planning/applied-files.js";
import type { RecordedSettings } from "../../planning/clusterfile-edits.js";
import { change } from "../../planning/draft.js";
import { impactOf } from "../../planning/impact.js";
import { restrictedReview, restrictedSpec, withStandIns } from "../../planning/restricted-plan.js";
import { taskOf } from "../../planning/workflow.js";
import { apply, applyTermsOf } from "../../workflows/apply.js";

const PURE = { withStandIns, restrictedSpec, restrictedReview };
const PURE_MODULE = "planning/restricted-plan.js";

/** The file's logins are never used, so their faults do not matter. */
const LOGIN_FAULTS: string[] = ["BAD_ENCRYPTED_PASSWORD"];

interface OwnFile extends ReadClusterfile {
  recorded: RecordedSettings;
  clusterId: string;
}

/** Checks the caller's file by itself. No recorded secret takes part, so its faults can be reported in full. */
async function readOwnFile(context: ServiceContext, { clusterfile, cluster }: ApplyRequest): Promise<OwnFile> {
  if (!clusterfile)
    throw badInput({ code: "NO_CLUSTERFILE", message: "the request has no Clusterfile", next: "set clusterfile.text" });
  const file = clusterfile.name || "Clusterfile";
  const completed = await offEventLoop(context, PURE_MODULE, PURE).withStandIns(clusterfile);
  const parse = async (resolved?: Map<string, string>): Promise<Omit<ReadClusterfile, "file" | "listed">> => {
    const { spec, ...rest } = await inIsolation(context).parse(file, completed, resolved);
    const problems = rest.problems.filter(({ code }) => !LOGIN_FAULTS.includes(code));
    if (!spec?.name || problems.length > 0) throw badInput(...problems);
    return { ...rest, spec, problems };
  };
  const written = await parse();
  const { name, agentPool } = written.spec;
  if (cluster && cluster !== name) {
    const message = `the file describes the cluster ${name}, not ${cluster}`;
    throw badInput({ code: "WRONG_CLUSTER", file, message, next: "correct --cluster or -f" });
  }
  const record = await context.records.clusters.get(name);
  if (!record || !context.accessScope.hasCluster(name, record.pool))
    throw notPermitted(`plan the cluster ${name} with the role plan: it is not among your clusters on record`);
  const { pool, clusterId } = record;
  if (agentPool !== pool) throw notPermitted("plan in another agent pool with the role plan: that needs operate");
  const recorded = required(await recordedSettings(context, name), "the cluster's record");
  // No name of the caller's is looked up. One that the record lacks stays a name, and so is a stranger.
  const parsed = written.hostNames.size > 0 ? await parse(recordedAddresses(recorded.spec.hosts)) : written;
  const listed = parsed.spec.hosts;
  const known = new Set(addressesOf(recorded.spec.hosts));
  const stranger = listed.find(({ address }) => !known.has(address));
  if (stranger)
    throw notPermitted(`plan for ${stranger.address}, which is not on record, with the role plan: that needs operate`);
  const read = { ...parsed, file, listed };
  const loaded = await loadRecipe(context, read);
  if (loaded.problems.length > 0) throw badInput(...loaded.problems);
  if (loaded.recipe?.isAppImage) throw notPermitted("plan an app image with the role plan: that needs operate");
  const warnings = scrubProblems([...parsed.warnings, ...loaded.warnings], secretsOf(parsed.spec));
  return { ...read, warnings, recorded, clusterId };
}

const withoutText = ({ code, host }: Problem): Problem =>
  problem({
    code,
    host,
    message: `the planner reports ${code}; its words are not shown to the role plan, since the cluster has secrets`,
    next: "look the code up in the manual, or plan with the role operate",
  });

async function planOwnFile(
  context: ServiceContext,
  request: ApplyRequest,
  own: OwnFile,
  { spec, unplanned, hasSecrets }: ReturnType<typeof restrictedSpec>,
): Promise<PlanSummary> {
  const { recorded, clusterId, ...file } = own;
  const isListed = new Set(addressesOf(spec.hosts));
  const whole: ClusterSpec = {
    ...spec,
    hosts: [...spec.hosts, ...recorded.spec.hosts.filter(({ address }) => !isListed.has(address))],
  };
  const desired = await fromClusterfile(context, { ...file, spec: whole, listed: spec.hosts });
  // The history is left out, since a file's fingerprint depends on which of its texts are secrets.
  const terms = applyTermsOf({ ...desired, warnings: [], appliedFiles: [], recordedId: clusterId }, request);
  const task = taskOf(apply, terms);
  const observed = await observeFor(context, task);
  const { live } = observed;
  const withoutHistory = live && { ...live, clusterfile: undefined };
  const planner = offEventLoop(context, "engine/make-plan.js", { draftToShow });
  // The planner's own differences hold what is on the hosts.
  const { differences: _, ...draft } = await planWithTrust(
    context,
    { task, observed, traits: apply.traits ?? [] },
    (trusted) => planner.draftToShow(trusted, { ...observed, live: withoutHistory }),
  );
  const { plan, recipe } = draft;
  const reviewer = offEventLoop(context, PURE_MODULE, PURE);
  const review = live?.state
    ? await reviewer.restrictedReview({ ...terms, spec: own.spec }, recorded, live, draft, unplanned)
    : { differences: [], warnings: [] };
  const changes = [
    ...plan.changes.map((each) => (hasSecrets ? { ...each, detail: "" } : each)),
    ...unplanned.map((subject) => change("unplanned", undefined, subject)),
  ];
  const shown = {
    ...{ cluster: spec.name, image: recipe.image, imageDigest: recipe.imageDigest, stages: plan.stages },
    changes: changes.length === 0 && review.differences.length > 0 ? [SAVING] : changes,
    warnings: [...own.warnings, ...(hasSecrets ? plan.warnings.map(withoutText) : plan.warnings), ...review.warnings],
  };
  return {
    // A digest covers the secrets, and this plan is not the one that `apply` would run.
    ...summarisePlan(shown, ""),
    differences: review.differences,
    impact: impactOf(plan, recipe),
  };
}

/**
 * Plans an `apply` for a caller with the role `plan`. Slipway logs in only to recorded hosts, with the recorded logins,
 * and stores neither the plan nor the caller's settings.
 */
export async function planWithRecord(context: ServiceContext, request: ApplyRequest): Promise<PlanSummary> {
  const own = await readOwnFile(context, request);
  const observer = new Observer(context, own.recorded.spec);
  await observer.findCluster();
  const restricter = offEventLoop(context, PURE_MODULE, PURE);
  const restricted = await restricter.restrictedSpec(own.spec, own.recorded, observer.observed.live);
  return planOwnFile(context, request, own, restricted).catch((error: unknown) => {
    if (!restricted.hasSecrets || !(error instanceof SlipwayError)) throw error;
    throw new SlipwayError(error.kind, error.problems.map(withoutText));
  });
}

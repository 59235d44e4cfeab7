import { compareVersions } from "../../../../lib/cluster/kubernetes-version.js";
import { isSpare } from "../../../../lib/cluster/node-settings.js";
import { NOT_PERMITTED } from "../../../../lib/config/access-scope.js";
import type { Settings } from "../../../../lib/config/settings.js";
import { clusterCheckCodec, getClusterResponseCodec } from "../../../../lib/contracts/codecs.js";
import type * as v1 from "../../../../lib/contracts/types.js";
import { parseDuration } from "../../../../lib/duration.js";
import { asError, logAsWarning, toFailure } from "../../../../lib/errors.js";
import { type Secrets, scrubProblems, secretsOf } from "../../../../lib/secrets/scrub.js";
import { TOO_MANY_CALLS } from "../../../../lib/service/memory-quota.js";
import type { ServiceContext } from "../../../../lib/service/service-context.js";
import { backupProblems } from "../../backups/backup-record.js";
import { requireLive } from "../../cluster/observer.js";
import { findRecord } from "../../cluster/read-target.js";
import { observeFor } from "../../engine/make-plan.js";
import type { Task } from "../../planning/workflow.js";
import { readAsApplied } from "../../workflows/apply.js";
import { describeCluster } from "../reports/describe-cluster.js";
import { surveyForStatus } from "../reports/status/survey.js";
import { LoginGate } from "./login-gate.js";
import { briefProblem, ifOwn, packStatus, standingOf, unpackStatus } from "./stored-checks.js";

const USUAL_INTERVAL_MS = 300_000;
/** A check of a site that is down takes this long, at most, beyond its turn. */
const SLACK_MS = 120_000;

export const checkIntervalMs = ({ checkEvery }: Settings): number => (parseDuration(String(checkEvery)) ?? 0) * 1000;

/** Looks at the hosts and the API, and returns the answer of `status`. */
async function lookAt(context: ServiceContext, task: Task): Promise<v1.GetClusterResponse> {
  const observed = await observeFor(context, task);
  await surveyForStatus(context, task, observed);
  const { name } = task.terms.spec;
  const record = await context.records.clusters.get(name);
  const status = describeCluster(task, observed, requireLive(name, observed));
  const problems = [...status.problems, ...(record ? await backupProblems(context, record) : [])];
  return { ...status, problems, lastOperation: record?.lastOperation ?? "" };
}

/** What one check found. */
export interface Outcome {
  startedAt: string;
  /** Absent if the cluster could not be observed, and `error` then says why. */
  status?: v1.GetClusterResponse;
  error?: unknown;
  problems: v1.Problem[];
}

/** Runs `status` against the settings on record. A failure is an outcome like any other. */
export async function checkCluster(context: ServiceContext, name: string, gate: LoginGate): Promise<Outcome> {
  const startedAt = new Date().toISOString();
  let secrets: Secrets = { declared: [], inferred: [] };
  try {
    const task = await readAsApplied(context, { cluster: name, clusterfile: undefined });
    secrets = secretsOf(task.terms.spec, task.terms.recipe);
    const status = await lookAt({ ...context, loginGate: gate.logIn }, task);
    return { startedAt, status, problems: status.problems };
  } catch (error) {
    const { problems } = toFailure(error, { place: { cluster: name } });
    return { startedAt, error, problems: scrubProblems(problems, secrets).map(asError) };
  }
}

function factsOf(status: v1.GetClusterResponse, observedAt: string): Partial<v1.ClusterCheck> {
  const members = status.hosts.filter((host) => !isSpare(host) || host.state !== "not-joined");
  const ages = status.hosts.flatMap(({ snapshotAgeSeconds }) => snapshotAgeSeconds ?? []);
  return {
    observedAt,
    image: status.image,
    kubernetesVersion: members.flatMap(({ kubeletVersion }) => kubeletVersion || []).sort(compareVersions)[0] ?? "",
    hosts: members.length,
    hostsReady: members.filter(({ state }) => state === "ready" || state === "cordoned").length,
    drift: status.drift.length,
    certificatesExpireAt: status.certificates.map(({ expiresAt }) => expiresAt).sort()[0] ?? "",
    lastSnapshotAt: ages.length > 0 ? new Date(Date.parse(observedAt) - Math.min(...ages) * 1000).toISOString() : "",
  };
}

/**
 * Makes the outcome the cluster's latest check. Returns false, and stores nothing, if the cluster has left `basis` or
 * is busy, since the check may then have seen an operation's work half done.
 */
export async function storeCheck(
  context: ServiceContext,
  name: string,
  basis: string,
  { startedAt, status, problems }: Outcome,
): Promise<boolean> {
  const { records, settings } = context;
  const record = (await records.leases.get(name)) ? undefined : await records.clusters.get(name);
  if (!record || (await standingOf(context, record)).basis !== basis) return false;
  const freshForMs = 2 * (checkIntervalMs(settings) || USUAL_INTERVAL_MS) + SLACK_MS;
  const errors = problems.filter(({ severity }) => severity === "error").length;
  await records.checks.update(name, async (stored) => {
    const earlier = ifOwn(stored, record);
    const earlierAt = earlier?.check?.checkedAt ?? "";
    // A slow check must not replace one that began later. One from the future only shows that a clock was wrong.
    if (earlierAt > startedAt && earlierAt <= new Date().toISOString()) return earlier;
    const check = clusterCheckCodec.create({
      ...(status ? factsOf(status, startedAt) : earlier?.check),
      checkedAt: startedAt,
      staleAt: new Date(Date.parse(startedAt) + freshForMs).toISOString(),
      observed: status !== undefined,
      errors,
      warnings: problems.length - errors,
      firstProblem: problems[0] && briefProblem(problems[0]),
    });
    const known = status ?? (earlier ? unpackStatus(earlier) : getClusterResponseCodec.create({ name }));
    return { clusterId: record.clusterId, basis, check, status: packStatus({ ...known, problems }) };
  });
  return true;
}

/** A caller's own limits and keys can cause problems that say nothing of the cluster. */
const dependsOnCaller = ({ callerKeys, memoryQuota }: ServiceContext, { problems }: Outcome): boolean =>
  (callerKeys !== undefined && !memoryQuota?.isOnlyCaller) ||
  problems.some(({ code }) => code === NOT_PERMITTED || code === TOO_MANY_CALLS);

/** Answers `status`. A look at a cluster on record is also its latest check, and tries the logins that are held. */
export async function getCluster(
  context: ServiceContext,
  request: v1.GetClusterRequest,
): Promise<v1.GetClusterResponse> {
  if (request.clusterfile) return lookAt(context, await readAsApplied(context, request));
  const record = await findRecord(context, request.cluster);
  const { basis } = await standingOf(context, record);
  const outcome = await checkCluster(context, record.name, await LoginGate.forCaller(context, record));
  if (!dependsOnCaller(context, outcome))
    await storeCheck(context, record.name, basis, outcome).catch(
      logAsWarning("cannot store a check", { cluster: record.name }),
    );
  if (!outcome.status) throw outcome.error;
  return outcome.status;
}

import { isMaster } from "../../../lib/cluster/node-settings.js";
import {
  clusterSpecCodec,
  maintenanceTaskCodec,
  planCodec,
  recipeCodec,
  rolloutPolicyCodec,
  savedClusterfileCodec,
  storageAccessCodec,
} from "../../../lib/contracts/codecs.js";
import type { Plan, PlanSummary } from "../../../lib/contracts/types.js";
import { digestOf } from "../../../lib/digest.js";
import { badInput } from "../../../lib/errors.js";
import { FORMAT_VERSION } from "../../../lib/format-version.js";
import { runsK0s } from "../../../lib/hosts/container-runtimes.js";
import { scrub, scrubError, scrubProblems } from "../../../lib/secrets/scrub.js";
import { secretsOf } from "../../../lib/secrets/secrets-of.js";
import { isolated } from "../../../lib/service/job-pool.js";
import type { ServiceContext } from "../../../lib/service/service-context.js";
import { INPUTS } from "../../../lib/steps/inputs.js";
import { type Intent, policyFor, type Workflow } from "../cluster/desired-cluster.js";
import { jobTermsOf, mayRunHere } from "../cluster/in-isolation.js";
import { factsOf, type Observed } from "../cluster/observed.js";
import { historyAfter, savingClusterfile } from "../planning/applied-files.js";
import { checkEncryption } from "../planning/check-encryption.js";
import type { Draft } from "../planning/draft.js";
import { withHostDefences } from "../planning/host-defences.js";
import { withHostNetwork } from "../planning/host-network.js";
import { namingOwnersFiles } from "../planning/owners-files.js";
import { applyRemovalRule } from "../planning/removal-rule.js";
import { planAdoption } from "../workflows/adopt.js";
import { planRenewal } from "../workflows/cert-renew.js";
import { planCopy } from "../workflows/copy.js";
import { planDelete } from "../workflows/delete.js";
import { planApps } from "../workflows/launch-apps.js";
import { planMaintenance } from "../workflows/maintain.js";
import { afterMoves, movesDue, planMove } from "../workflows/reconcile/move-nodes.js";
import { planChange } from "../workflows/reconcile/plan-change.js";
import { planRestore } from "../workflows/restore/restore.js";
import { liveSettingsOf } from "../workflows/rollout/check-rollout.js";
import { planStorage } from "../workflows/storage/storage-scale.js";
import { planSurge } from "../workflows/surge/surge.js";

const PLANNERS: Partial<Record<Workflow, typeof planChange>> = {
  delete: planDelete,
  "launch-apps": planApps,
  restore: planRestore,
  "surge-up": planSurge,
  "surge-down": planSurge,
  adopt: planAdoption,
  "storage-scale": planStorage,
  "cert-renew": planRenewal,
  maintain: planMaintenance,
  copy: planCopy,
};

const ONLY_WITH_KUBEADM: Partial<Record<Workflow, string>> = {
  adopt: "only a cluster of kubeadm's can be adopted",
  restore: "use `k0s backup` and `k0s restore` on a controller",
  "cert-renew": "restart k0s on each controller, which renews its certificates",
};

export function draftPlan(asked: Intent, seen: Observed): Draft {
  const moves = movesDue(asked, seen);
  const [intent, observed] = afterMoves(asked, seen, moves);
  const { workflow, recipe } = intent;
  const next = ONLY_WITH_KUBEADM[workflow];
  if (next && recipe && runsK0s(recipe))
    throw badInput({ code: "NOT_FOR_K0S", message: `${workflow} is not supported on k0s`, next });
  const draft =
    moves.length > 0 ? planMove(intent, observed, moves) : (PLANNERS[workflow] ?? planChange)(intent, observed);
  const warnings = [...draft.plan.warnings, ...applyRemovalRule(intent, observed, draft)];
  const connected = withHostNetwork({ ...draft, plan: { ...draft.plan, warnings } }, intent, observed);
  const defended = withHostDefences(connected, intent, observed);
  return namingOwnersFiles(defended, observed);
}

/** The whole pure part of planning. Its cost depends on the caller's file, so a server runs it in a job process. */
export function draftToShow(intent: Intent, observed: Observed, appliedFiles: string[]): Draft {
  return hidingSecrets(intent, () => savingClusterfile(draftPlan(intent, observed), intent, observed, appliedFiles));
}

export async function makePlan(context: ServiceContext, intent: Intent, observed: Observed): Promise<Plan> {
  const deletesCluster = intent.workflow === "delete";
  const appliedFiles = historyAfter(intent, observed);
  const planner = mayRunHere(context)
    ? { draftToShow }
    : isolated<{ draftToShow: typeof draftToShow }>(
        "dist/services/orchestrator/engine/make-plan.js",
        jobTermsOf(context),
      );
  const draft = await planner.draftToShow(intent, observed, appliedFiles);
  await checkEncryption(context, intent, observed, draft);
  const { plan, recipe, hostsToRecord, maintenance, clusterfile } = draft;
  const { name: cluster, agentPool: pool } = intent.spec;
  const isInvolved = new Set(hostsToRecord.map(({ address }) => address));
  const masters = [...observed.hosts.values()].filter(
    (host) => factsOf(host) && isInvolved.has(host.address) && isMaster(plan.hosts[host.address] ?? { roles: [] }),
  );
  return planCodec.create({
    ...plan,
    inputs: {
      [INPUTS.apiEndpoint]: String((observed.live && liveSettingsOf(observed.live).controlPlaneEndpoint) ?? ""),
      ...plan.inputs,
      [INPUTS.waivedChecks]: intent.waivedChecks.join(),
      [INPUTS.policy]: await context.vault.put(pool, rolloutPolicyCodec, policyFor(intent)),
      ...(maintenance && { [INPUTS.maintenance]: await context.vault.put(pool, maintenanceTaskCodec, maintenance) }),
      ...(clusterfile && { [INPUTS.clusterfile]: await context.vault.put(pool, savedClusterfileCodec, clusterfile) }),
      ...(intent.storage && {
        [INPUTS.storageAccess]: await context.vault.put(pool, storageAccessCodec, intent.storage.access),
      }),
    },
    version: FORMAT_VERSION,
    cluster,
    pool,
    deletesCluster,
    keepsRecord: plan.keepsRecord || recipe.isAppImage,
    // A plan that does nothing leaves no trace on any host.
    lockHosts: plan.stages.length > 0 ? masters.map(({ address }) => address) : [],
    knownChanges: [...new Set(masters.map((host) => factsOf(host)?.lastChange ?? ""))],
    listedHosts: intent.workflow === "apply" && intent.exact ? intent.listed.map(({ address }) => address) : [],
    appliedFiles,
    image: recipe.image,
    imageDigest: recipe.imageDigest,
    recipeRef: await context.vault.put(pool, recipeCodec, recipe),
    specRef: await context.vault.put(pool, clusterSpecCodec, { ...intent.spec, hosts: hostsToRecord }),
  });
}

/** Of what the plan does. The wording of a warning, or which master answers first, may differ between two looks. */
export function planDigest({ cluster, clusterId, recipeRef, changes, stages, hosts, inputs }: Plan): string {
  const work = stages.map(({ topology, hosts: addresses, ...rules }) => [
    rules,
    addresses.map((address) => hosts[address]),
    topology?.masters.toSorted(),
  ]);
  return `sha256:${digestOf([cluster, clusterId, recipeRef, changes, work, inputs])}`;
}

export function summarisePlan(plan: Plan, digest: string): PlanSummary {
  const { cluster, image, imageDigest, changes, warnings } = plan;
  const steps = plan.stages.flatMap(({ phase, hosts, subject }) =>
    (hosts.length > 0 ? hosts : [""]).map((host) => ({ phase, host, subject })),
  );
  return { cluster, digest, image, imageDigest, changes, steps, warnings };
}

/** Runs a planner. Its changes, warnings and refusals are shown to viewers and audited, so they may quote no secret. */
export function hidingSecrets({ spec, recipe }: Intent, planner: () => Draft): Draft {
  const secrets = secretsOf(spec, recipe);
  try {
    const draft = planner();
    const changes = draft.plan.changes.map((change) => ({ ...change, detail: scrub(change.detail, secrets) }));
    return { ...draft, plan: { ...draft.plan, changes, warnings: scrubProblems(draft.plan.warnings, secrets) } };
  } catch (error) {
    throw scrubError(error, secrets);
  }
}

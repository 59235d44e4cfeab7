import type { V1Pod } from "@kubernetes/client-node";
import { failed } from "../../../lib/errors.js";
import { NOT_FOUND, unlessStatus } from "../access/kubernetes-api.js";
import { isNodeReady } from "../cluster/nodes.js";
import { isPodReady, isTerminating } from "../cluster/pods.js";
import { ordinalsFrom } from "./database/check-placement.js";
import type { Member, Placement } from "./database/database.js";
import { type Claim, isSpent, ordinalsBelow, SPENT, type Workload } from "./database/workload.js";
import { requireDropped, requireEmpty } from "./move-data.js";
import { changedMeanwhile, type Scaling } from "./scaling.js";

const ZONE_LABEL = "topology.kubernetes.io/zone";

/** Registers the missing replicas. With explicit zones, a replica must wait until its pod has a node. */
async function register(scaling: Scaling, { members }: Placement): Promise<void> {
  const { workload, store, target } = scaling;
  const missing = ordinalsBelow(target).filter((ordinal) => !members.some((each) => each.ordinal === ordinal));
  let joining = missing.map((ordinal) => ({ ordinal, zone: "" }));
  if (members.some(({ zone }) => zone)) {
    joining = [];
    for (const [ordinal, pod] of await workload.pods()) {
      const node = missing.includes(ordinal) && (await workload.nodeOf(pod));
      if (!node) continue;
      const zone = node.metadata?.labels?.[ZONE_LABEL];
      const message = `${workload.podName(ordinal)} runs on ${node.metadata?.name}, which is in no zone`;
      if (!zone) throw failed({ code: "ZONE_UNKNOWN", message, next: `give the Node the label ${ZONE_LABEL}` });
      joining.push({ ordinal, zone });
    }
  }
  if (joining.length === 0) return;
  await scaling.confirm();
  await store.register(joining);
  scaling.note(`registered ${workload.podNames(joining.map(({ ordinal }) => ordinal))}`);
}

/** A pod cannot turn Ready before it is registered. */
export async function grow(scaling: Scaling): Promise<void> {
  const { workload, target } = scaling;
  await unmarkClaims(scaling);
  await register(scaling, await scaling.store.read());
  await scaling.confirm();
  if (workload.replicas < target) await workload.resize(target);
}

function whyNotReady(pod: V1Pod | undefined, member: Member | undefined): string | undefined {
  if (!pod) return "there is no such pod";
  const { conditions = [], containerStatuses = [], phase } = pod.status ?? {};
  const waiting = containerStatuses.find(({ state }) => state?.waiting)?.state?.waiting?.reason;
  const unscheduled = conditions.find(({ type, status }) => type === "PodScheduled" && status === "False")?.message;
  if (!isPodReady(pod)) return `it is not Ready: ${unscheduled ?? waiting ?? phase}`;
  return member?.online ? undefined : "it is Ready, but not online in the database";
}

export async function awaitReplicas(scaling: Scaling): Promise<void> {
  const { workload, store, task } = scaling;
  let waiting: string[] = [];
  const areReady = async (): Promise<boolean> => {
    await scaling.confirm();
    const placement = await store.read();
    await register(scaling, placement);
    const pods = await workload.pods();
    waiting = task.joining.flatMap((ordinal) => {
      const member = placement.members.find((each) => each.ordinal === ordinal);
      const why = whyNotReady(pods.get(ordinal), member);
      return why ? `${workload.podName(ordinal)}: ${why}` : [];
    });
    scaling.report(`${task.joining.length - waiting.length} of ${task.joining.length} new replicas are online`);
    return waiting.length === 0;
  };
  if (await scaling.waitFor(areReady)) return;
  const back = `slipway storage scale ${workload.title} --replicas ${Math.max(1, Math.min(...task.joining))}`;
  throw failed({
    code: "STORAGE_NOT_READY",
    message: "the new replicas did not come online in time",
    output: waiting.join("\n"),
    next: `fix the cause and run the same command again, or go back with \`${back}\``,
  });
}

export async function dropHosts(scaling: Scaling): Promise<void> {
  const { store, workload, target } = scaling;
  const leaving = ordinalsFrom((await store.read()).members, target);
  if (leaving.length === 0) return;
  await scaling.confirm();
  await requireEmpty(scaling);
  await store.drop(leaving);
  scaling.note(`dropped ${workload.podNames(leaving)}`);
}

export async function shrink(scaling: Scaling): Promise<void> {
  const { workload, target } = scaling;
  await scaling.confirm();
  await requireDropped(scaling);
  if (workload.replicas > target) await workload.resize(target);
  let left: number[] = [];
  const areGone = async (): Promise<boolean> => {
    left = [];
    await scaling.confirm();
    if (workload.replicas !== target)
      throw changedMeanwhile(`someone has raised the replicas of ${workload.title} again`);
    for (const [ordinal, pod] of await workload.pods()) {
      if (ordinal < target) continue;
      // Under OrderedReady, the controller would wait forever for a higher pod that cannot terminate.
      if (workload.set.spec?.podManagementPolicy !== "Parallel" && !isTerminating(pod)) await workload.deletePod(pod);
      // A pod on a dead node is removed only with its Node.
      const node = isTerminating(pod) && (await workload.nodeOf(pod));
      if (!node || isNodeReady(node)) left.push(ordinal);
    }
    return left.length === 0;
  };
  if (await scaling.waitFor(areGone)) return;
  throw failed({
    code: "STORAGE_PODS_REMAIN",
    message: `these pods hold no data any more, but have not ended: ${workload.podNames(left)}`,
    next: "see `kubectl describe pod`, then run the same command again",
  });
}

async function annotate(
  { api, namespace }: Workload,
  { name }: Claim,
  annotations: Record<string, string | null>,
): Promise<void> {
  const patch = { namespace, name, body: { metadata: { annotations } } };
  await unlessStatus(NOT_FOUND, api.core.patchNamespacedPersistentVolumeClaim(patch, api.mergePatch));
}

/** Removes the claims' deletion marks before a replica reuses them, so that no live volume is deleted as unused. */
async function unmarkClaims(scaling: Scaling): Promise<void> {
  const { workload, target, opened } = scaling;
  const marks = [SPENT, ...opened.database.deletionMarks];
  for (const claim of await workload.claims()) {
    if (claim.ordinal >= target || !marks.some((mark) => claim.metadata.annotations?.[mark] !== undefined)) continue;
    await scaling.confirm();
    await annotate(workload, claim, Object.fromEntries(marks.map((mark) => [mark, null])));
    scaling.note(`${claim.name} is in use again`);
  }
}

/** A volume's reclaim policy is never changed. */
export async function settleClaims(scaling: Scaling): Promise<void> {
  const { workload, task, goal } = scaling;
  const { api, namespace } = workload;
  const deleted = new Set<string | undefined>();
  await requireDropped(scaling);
  for (const claim of (await workload.claims()).filter(({ name }) => task.claims.includes(name))) {
    const { name, ordinal, metadata } = claim;
    await scaling.confirm();
    if (ordinal < workload.replicas) throw changedMeanwhile(`${workload.podName(ordinal)} is wanted again`);
    if (!isSpent(claim)) await annotate(workload, claim, { [SPENT]: new Date().toISOString() });
    if (!goal.deleteClaims) continue;
    if ((await workload.pods()).has(ordinal)) {
      scaling.note(`${name} is only marked, since its pod is still there; run the command again once it has gone`);
      continue;
    }
    const deletion = { namespace, name, body: { preconditions: { uid: metadata.uid } } };
    await unlessStatus(NOT_FOUND, api.core.deleteNamespacedPersistentVolumeClaim(deletion));
    deleted.add(metadata.uid);
  }
  let left: Claim[] = [];
  const areGone = async (): Promise<boolean> => {
    left = (await workload.claims()).filter(({ metadata }) => deleted.has(metadata.uid));
    return left.length === 0;
  };
  if (await scaling.waitFor(areGone)) return;
  const message = `these volume claims are still being deleted: ${left.map(({ name }) => name).join(", ")}`;
  throw failed({ code: "CLAIMS_REMAIN", message, next: "look at their finalizers, then run the same command again" });
}

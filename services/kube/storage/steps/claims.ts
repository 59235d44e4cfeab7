import { failed } from "../../../../lib/errors/slipway-error.js";
import { NOT_FOUND, unlessStatus } from "../../access/kubernetes-api.js";
import { changedMeanwhile, type Scaling } from "../scaling.js";
import type { Claim, Workload } from "../workload.js";
import { isSpent, SPENT } from "../workload.js";
import { requireDropped } from "./move-data.js";

async function annotate(
  { api, namespace }: Workload,
  { name }: Claim,
  annotations: Record<string, string | null>,
): Promise<void> {
  const patch = { namespace, name, body: { metadata: { annotations } } };
  await unlessStatus(NOT_FOUND, api.core.patchNamespacedPersistentVolumeClaim(patch, api.mergePatch));
}

/** Before any replica uses them again, lest a live volume be taken for a spent one. */
export async function unmarkClaims(scaling: Scaling): Promise<void> {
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
    const {
      name,
      ordinal,
      metadata: { uid },
    } = claim;
    await scaling.confirm();
    if (ordinal < workload.replicas) throw changedMeanwhile(`${workload.podName(ordinal)} is wanted again`);
    if (!isSpent(claim)) await annotate(workload, claim, { [SPENT]: new Date().toISOString() });
    if (!goal.deleteClaims) continue;
    if ((await workload.pods()).has(ordinal)) {
      scaling.note(`${name} is only marked, since its pod is still there; run the command again once it has gone`);
      continue;
    }
    const deletion = { namespace, name, body: { preconditions: { uid } } };
    await unlessStatus(NOT_FOUND, api.core.deleteNamespacedPersistentVolumeClaim(deletion));
    deleted.add(uid);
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

import type { Phase } from "../../../lib/contracts/phases.js";
import type { StepHandler } from "../../../lib/steps/step.js";
import { copiesOn, ordinalsFrom } from "./database/check-placement.js";
import { ordinalsBelow } from "./database/workload.js";
import { delegate, follow } from "./delegate.js";
import { balanceLeaders, balanceNewSpaces, balanceSpace, drainSpace, proveEmpty, requireDropped } from "./move-data.js";
import { awaitReplicas, dropHosts, grow, settleClaims, shrink } from "./resize.js";
import { changedMeanwhile, type Scaling, usingStorage } from "./scaling.js";

/** If the target has changed, the earlier target's job is stopped and its progress is discarded. */
async function begin(scaling: Scaling): Promise<void> {
  const { ledger, store, target, task } = scaling;
  await scaling.confirm();
  const known = ordinalsFrom((await store.read()).members, 0).map((ordinal) => ordinal + 1);
  const peak = Math.max(ledger.record.peak, task.replicas, target, ...known);
  if (ledger.record.target === target) return ledger.save({ peak });
  await store.abandon(scaling);
  await ledger.save({ target, peak, balanced: [], led: [], job: undefined });
}

async function verify(scaling: Scaling): Promise<void> {
  const { store, workload, target, opened } = scaling;
  if (!opened.operator) await balanceNewSpaces(scaling);
  await scaling.confirm();
  await requireDropped(scaling);
  const { members, spaces } = await store.read();
  if (workload.replicas !== target || members.length !== target)
    throw changedMeanwhile(
      `${workload.title} has ${workload.replicas} replicas, of which ${members.length} are registered, not ${target}`,
    );
  for (const space of spaces)
    scaling.note(
      `${space.name}: copies by replica: ${ordinalsBelow(target)
        .map((ordinal) => copiesOn(space, ordinal))
        .join(", ")}`,
    );
  await scaling.ledger.erase();
}

const stoppable = (work: (scaling: Scaling) => Promise<void>): StepHandler =>
  Object.assign(usingStorage(work), { onCancel: usingStorage((scaling) => scaling.store.abandon(scaling)) });

export const storageHandlers: Record<Extract<Phase, `storage-${string}`>, StepHandler> = {
  "storage-begin": usingStorage(begin, { begins: true }),
  "storage-grow": usingStorage(grow),
  "storage-ready": usingStorage(awaitReplicas),
  "storage-drain": stoppable(drainSpace),
  "storage-prove": stoppable(proveEmpty),
  "storage-drop": usingStorage(dropHosts),
  "storage-shrink": usingStorage(shrink),
  "storage-balance": stoppable(balanceSpace),
  "storage-leaders": usingStorage(balanceLeaders),
  "storage-claims": usingStorage(settleClaims),
  "storage-delegate": usingStorage(delegate),
  "storage-follow": usingStorage(follow),
  "storage-verify": stoppable(verify),
};

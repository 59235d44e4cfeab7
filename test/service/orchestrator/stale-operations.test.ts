import { expect, onTestFinished, test, vi } from "vitest";
import { Operations } from "../../../services/orchestrator/engine/operations.js";
import { realNats } from "../../support/real-nats.js";
import { workers } from "../../unit/services/orchestrator/plan/model-cluster.js";
import { installed, scaleDown, USUAL } from "../../unit/services/orchestrator/plan/reading-plans.js";
import { journalPlan, SERVICES, startWorker } from "./staged-operation.js";

const minutesAgo = (minutes) => new Date(Date.now() - minutes * 60_000);

test("a server leaves destructive operations that were interrupted over 15 minutes ago to `op resume`", async () => {
  const connect = await realNats();
  for (const service of SERVICES) await startWorker(await connect(service), service, async () => undefined);
  const context = await connect("orchestrator");
  const model = installed();
  const deletion = model.plan([], { workflow: "delete" });
  const interrupted = {
    "old-delete": [deletion, 16],
    "old-restore": [model.plan(USUAL, model.backup()), 16],
    "old-scale-down": [model.plan([], scaleDown(5, false)), 16],
    "old-scale-up": [model.plan([...USUAL, ...workers(6)]), 16],
    "recent-delete": [deletion, 10],
    "delete-in-a-long-step": [deletion, 60],
  };
  onTestFinished(() => vi.useRealTimers());
  for (const [id, [draft, minutes]] of Object.entries(interrupted)) {
    vi.setSystemTime(minutesAgo(minutes));
    await journalPlan(context, draft, { id, cluster: id });
    vi.useRealTimers();
  }
  const drivenAt = minutesAgo(1).toISOString();
  await context.records.unfinished.update("delete-in-a-long-step", async (record) => ({ ...record, drivenAt }));

  const operations = new Operations(context);
  const unfinished = async () => {
    await operations.driver.drain();
    return (await operations.catalogue.unfinished()).map(({ id }) => id).sort();
  };
  for (const _round of [1, 2]) await operations.takeOverInterrupted();
  expect(await unfinished()).toEqual(["old-delete", "old-restore", "old-scale-down"]);
  expect(await operations.catalogue.get("old-delete")).toMatchObject({ interrupted: true });

  await operations.resume("old-delete", "me");
  await operations.cancel("old-restore", "me");
  expect(await unfinished()).toEqual(["old-scale-down"]);
  expect((await operations.catalogue.get("old-delete")).state).toBe("OPERATION_STATE_SUCCEEDED");
  expect((await operations.catalogue.get("old-restore")).state).toBe("OPERATION_STATE_CANCELLED");
});

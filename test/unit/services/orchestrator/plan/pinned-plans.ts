import { afterEach, beforeEach } from "vitest";
import { digestOf } from "../../../../../lib/digest.js";
import { draftPlan as realDraftPlan } from "../../../../../services/orchestrator/engine/make-plan.js";

// Users approve a plan by its digest, so a plan must not change by accident. Every plan and refusal that a planner's
// test causes is therefore pinned in a snapshot. After an intended change, renew the snapshots with `vitest run -u`.
let outcomes = [];

beforeEach(() => {
  outcomes = [];
});

afterEach(({ expect, task }) => {
  if (outcomes.length === 0 || !task.file.name.startsWith("test/unit/services/orchestrator/")) return;
  expect(`${outcomes.length} plans, ${digestOf(outcomes)}`).toMatchSnapshot();
});

// The wording of a problem is no part of a plan's digest.
const withoutWording = (problems = []) => problems.map(({ code, host }) => [code, host ?? ""]);

/** The real planner, whose result is noted for the snapshot of the running test. */
export function draftPlan(task, observed) {
  try {
    const draft = realDraftPlan(task, observed);
    const { plan, recipe, hostsToRecord, sealedInputs: { maintenance } = {} } = draft;
    outcomes.push(digestOf([{ ...plan, warnings: withoutWording(plan.warnings) }, recipe, hostsToRecord, maintenance]));
    return draft;
  } catch (error) {
    outcomes.push([error.kind, withoutWording(error.problems)]);
    throw error;
  }
}

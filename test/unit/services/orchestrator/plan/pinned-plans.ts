import { afterEach, beforeEach } from "vitest";
import { hostConfigCodec } from "../../../../../lib/contracts/codecs.js";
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

/** A field that the recipe has gained counts only where it is set, as in the encoded recipe that a real plan digests. */
function withoutUnusedFields(recipe) {
  const isUnused = ([name, value]) =>
    ["groupConfigs", "roleFiles", "configReaders", "givenKubeadmDocuments", "addons", "podNetworks"].includes(name) &&
    Object.keys(value).length === 0;
  const hostConfig = recipe.hostConfig && { selinux: "", ...hostConfigCodec.toJson(recipe.hostConfig) };
  return { ...Object.fromEntries(Object.entries(recipe).filter((field) => !isUnused(field))), hostConfig };
}

/** The real planner, whose result is noted for the snapshot of the running test. */
export function draftPlan(task, observed) {
  try {
    const draft = realDraftPlan(task, observed);
    const { plan, recipe, hostsToRecord, sealedInputs: { maintenance } = {} } = draft;
    outcomes.push(
      digestOf([
        { ...plan, warnings: withoutWording(plan.warnings) },
        withoutUnusedFields(recipe),
        hostsToRecord,
        maintenance,
      ]),
    );
    return draft;
  } catch (error) {
    outcomes.push([error.kind, withoutWording(error.problems)]);
    throw error;
  }
}

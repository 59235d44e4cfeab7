import { renderScript } from "../../../lib/host-script/render-script.js";
import { runsK0s } from "../../../lib/runtimes/index.js";
import type { Step } from "../../../lib/steps/step.js";

/** Puts in the step's log what a rollback is about to destroy, and what would explain the failure. */
export async function saveLogs(step: Step): Promise<void> {
  for (const source of [step.recipe.containerRuntime, runsK0s(step.recipe) ? "k0s*" : "kubelet", "pods"]) {
    const text = renderScript("services/host-agent/scripts/print-log.sh", { source });
    await step.read({ title: `reading the logs of ${source}`, text });
  }
}

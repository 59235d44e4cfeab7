import { distributionOf } from "../../../lib/cluster/distribution.js";
import { failed } from "../../../lib/errors.js";
import { FORMAT_VERSION } from "../../../lib/format-version.js";
import { hostProblems } from "../../../lib/hosts/preflight.js";
import { renderScript } from "../../../lib/hosts/render-script.js";
import { INPUT } from "../../../lib/steps/inputs.js";
import type { ScriptRunner, Step } from "../../../lib/steps/step.js";
import { readFacts } from "../observe/observe-host.js";

/**
 * Repeats the plan's preflight checks, since the host may have changed, and marks the host as belonging to the cluster.
 */
export async function preflight(step: Step, run: ScriptRunner): Promise<void> {
  const { command, host, recipe } = step;
  const found = hostProblems(host.address, await readFacts(run, command.pool, host), recipe, command.clusterId);
  const problems = found.filter(({ check }) => !INPUT.waivedChecks.read(step).some((waived) => waived === check));
  if (problems.length > 0) throw failed(...problems);
  await markHost(step);
}

export async function markHost(step: Step): Promise<void> {
  const { command, recipe } = step;
  const owner = { version: FORMAT_VERSION, cluster: command.cluster, id: command.clusterId, rootfs: recipe.rootfs };
  const text = renderScript("services/host-agent/scripts/claim-host.sh", {
    cluster_id: command.clusterId,
    adopts: command.phase === "mark-host",
    owner: Object.entries(owner)
      .map(([name, value]) => `${name}=${value}\n`)
      .join(""),
  });
  await step.read({ title: "marking the host", text });
}

export async function releaseHost(step: Step): Promise<void> {
  const { clusterId, installation, epoch } = step.command;
  const text = renderScript("services/host-agent/scripts/release-host.sh", {
    cluster_id: clusterId,
    installation,
    epoch,
  });
  await step.read({ title: "removing Slipway's state", text });
}

/**
 * Copies the host's logs into the step's log, since they may explain the failure and the rollback is about to delete
 * them.
 */
export async function saveLogs(step: Step): Promise<void> {
  for (const source of [step.recipe.containerRuntime, distributionOf(step.recipe).logUnit, "pods"]) {
    const text = renderScript("services/host-agent/scripts/print-log.sh", { source });
    await step.read({ title: `reading the logs of ${source}`, text });
  }
}

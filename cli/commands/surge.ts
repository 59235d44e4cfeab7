import type { CheckSurgeResponse, SurgeRequest } from "../../lib/contracts/types.js";
import type { CliCommand, OptionGroup } from "../arguments/command.js";
import { loadKubeconfig, targetOf } from "../arguments/local-files.js";
import {
  type ChangeFlags,
  changeOptions,
  fileOption,
  kubeconfigOption,
  waiveOption,
  waiversOf,
} from "../arguments/options.js";
import {
  drainOptions,
  type PolicyFlags,
  policyFrom,
  providerOptions,
  surgeTimeoutOption,
} from "../arguments/policy-flags.js";
import type { Output } from "../output/output.js";
import { problemJson } from "../output/problems.js";
import { renderFindings } from "../output/status.js";
import { table } from "../output/text.js";
import type { StartWorkflow } from "../session/change-cluster.js";
import { withSession } from "../session/session.js";

type SurgeFlags = ChangeFlags & PolicyFlags & { kubeconfig?: string; evenIfNeeded?: boolean };

const surgeOptions: OptionGroup = (command) =>
  command.with(
    fileOption("a Clusterfile to use instead of the cluster's recorded settings"),
    providerOptions,
    kubeconfigOption,
  );

async function surgeTargetOf(flags: SurgeFlags): Promise<Pick<SurgeRequest, "cluster" | "clusterfile" | "policy">> {
  const policy = policyFrom(flags, await loadKubeconfig(flags.kubeconfig));
  return { ...(await targetOf(flags)), policy };
}

function renderCheck({ provider, available, sources, extras, problems }: CheckSurgeResponse): string[] {
  const facts = [
    ["Provider", provider || "none"],
    ["Available", available ? `yes, from ${sources.join(", ")}` : "no"],
    ...extras.map(({ name, ready, detail }) => ["Extra", `${name}, ${ready ? "ready" : "not ready"}: ${detail}`]),
  ];
  return [...table(facts), "", ...renderFindings(problems)];
}

export function addSurgeCommands(program: CliCommand, start: StartWorkflow<"surge">, output: Output): void {
  const group = program
    .command("surge")
    .description("add temporary workers, so that pods have room while nodes are drained");
  const surge = async (flags: SurgeFlags, { release }: { release: boolean }): Promise<void> => {
    const { evenIfNeeded = false } = flags;
    await start(flags, { ...(await surgeTargetOf(flags)), release, evenIfNeeded, waivedChecks: waiversOf(flags) });
  };

  group
    .command("check")
    .description("show whether extra workers are available, and which ones have been added")
    .with(surgeOptions)
    .example("--json")
    .run(async (flags: SurgeFlags) => {
      const { policy, ...target } = await surgeTargetOf(flags);
      await withSession(output, flags, async ({ api }) => {
        const found = await api.clusters.checkSurge({ ...target, surge: policy?.surge });
        output.result({ ...found, problems: found.problems.map(problemJson) }, renderCheck(found));
      });
    });

  group
    .command("up")
    .description("add the extra workers, and wait until they are ready")
    .with(surgeOptions, surgeTimeoutOption, waiveOption, changeOptions)
    .example("--kubeconfig management.conf")
    .run((flags: SurgeFlags) => surge(flags, { release: false }));

  group
    .command("down")
    .description("drain the extra workers and remove them")
    .with(surgeOptions, drainOptions)
    .option("--even-if-needed", "remove them even if their pods then have nowhere to run")
    .with(changeOptions)
    .example("--even-if-needed")
    .run((flags: SurgeFlags) => surge(flags, { release: true }));
}

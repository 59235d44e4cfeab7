import type { Command } from "commander";
import type { CheckSurgeResponse, SurgeRequest } from "../../lib/contracts/types.js";
import { addKubeconfigOption, loadKubeconfig, loadOptionalClusterfile } from "../arguments/local-files.js";
import type { ChangeFlags, FileFlags } from "../arguments/options.js";
import { addChangeOptions, addFileOption, addWaiveOption, waiversOf } from "../arguments/options.js";
import type { PolicyFlags } from "../arguments/policy-flags.js";
import { addDrainOptions, addProviderOptions, addSurgeTimeoutOption, policyFrom } from "../arguments/policy-flags.js";
import type { Output } from "../output/output.js";
import { problemJson } from "../output/problems.js";
import { renderFindings } from "../output/status.js";
import { table } from "../output/text.js";
import { changeCluster, UNSENT } from "../session/change-cluster.js";
import { withSession } from "../session/session.js";

type SurgeFlags = ChangeFlags & FileFlags & PolicyFlags & { kubeconfig?: string; evenIfNeeded?: boolean };

async function targetOf(flags: SurgeFlags): Promise<Pick<SurgeRequest, "cluster" | "clusterfile" | "policy">> {
  const [{ cluster = "" }, kubeconfig] = [flags, await loadKubeconfig(flags.kubeconfig)];
  return { cluster, clusterfile: await loadOptionalClusterfile(flags.file), policy: policyFrom(flags, kubeconfig) };
}

function renderCheck({ provider, available, sources, extras, problems }: CheckSurgeResponse): string[] {
  const facts = [
    ["Provider", provider || "none"],
    ["Available", available ? `yes, from ${sources.join(", ")}` : "no"],
    ...extras.map(({ name, ready, detail }) => ["Extra", `${name}, ${ready ? "ready" : "not ready"}: ${detail}`]),
  ];
  return [...table(facts), "", ...renderFindings(problems)];
}

export function addSurgeCommands(program: Command, output: Output): void {
  const group = program.command("surge").description("borrow extra capacity, and give it back");
  const add = (name: string, description: string): Command =>
    addKubeconfigOption(
      addProviderOptions(
        addFileOption(group.command(name).description(description), "a Clusterfile, instead of the settings on record"),
      ),
    );

  const check = add("check", "show what can be reserved, and what is");
  check.action(async () => {
    const flags = check.optsWithGlobals<SurgeFlags>();
    const { policy, ...target } = await targetOf(flags);
    await withSession(output, flags, async ({ api }) => {
      const found = await api.clusters.checkSurge({ ...target, surge: policy?.surge });
      output.result({ ...found, problems: found.problems.map(problemJson) }, renderCheck(found));
    });
  });

  const up = addWaiveOption(addSurgeTimeoutOption(add("up", "reserve it, and wait until it is ready")));
  const down = addDrainOptions(add("down", "drain it and give it back")).option(
    "--even-if-needed",
    "even if its pods then have nowhere to run",
  );
  for (const command of [up, down]) {
    addChangeOptions(command).action(async () => {
      const flags = command.optsWithGlobals<SurgeFlags>();
      const terms = {
        release: command === down,
        evenIfNeeded: flags.evenIfNeeded ?? false,
        waivedChecks: waiversOf(flags),
      };
      await changeCluster(output, flags, { surge: { ...UNSENT, ...(await targetOf(flags)), ...terms } });
    });
  }
}

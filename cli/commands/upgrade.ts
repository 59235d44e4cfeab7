import { Option } from "commander";
import type { CliCommand } from "../arguments/command.js";
import { imageNamedIn, targetOf } from "../arguments/local-files.js";
import {
  type ChangeFlags,
  changeOptions,
  fileOption,
  insecureOption,
  waiveOption,
  waiversOf,
} from "../arguments/options.js";
import {
  drainOptions,
  maxUnavailableOption,
  type PolicyFlags,
  policyFrom,
  providerOptions,
  surgeTimeoutOption,
} from "../arguments/policy-flags.js";
import { pullIfMissing } from "../images/store.js";
import type { StartWorkflow } from "../session/change-cluster.js";

const COMMANDS = [
  {
    name: "upgrade",
    description: "upgrade a cluster to another cluster image, a few nodes at a time",
    example: "kubernetes:v1.35.0 --max-unavailable 10%",
  },
  {
    name: "rollback",
    description: "return a cluster to an earlier image of the same Kubernetes minor version",
    example: "kubernetes:v1.34.2",
  },
] as const;

export function addUpgradeCommands(program: CliCommand, start: StartWorkflow<"upgrade">): void {
  for (const { name, description, example } of COMMANDS) {
    const command = program.command(name);
    command
      .description(description)
      .argument("[image]", "the cluster image to move to (default: the one in the Clusterfile)")
      .with(maxUnavailableOption, fileOption("a Clusterfile to use instead of the cluster's recorded settings"))
      .with(drainOptions, providerOptions, surgeTimeoutOption)
      .addOption(
        new Option("--on-surge-timeout <action>", "what to do if the extra workers are not ready in time").choices([
          "stop",
          "continue",
        ]),
      )
      .with(waiveOption, insecureOption, changeOptions)
      .example(example)
      .run(async (flags: ChangeFlags & PolicyFlags, image: string = "") => {
        const { cluster, clusterfile } = await targetOf(flags);
        if (!image && !clusterfile) command.error("an image is needed, or a Clusterfile with -f");
        const [policy, waivedChecks] = [policyFrom(flags), waiversOf(flags)];
        await start(flags, async (session) => {
          await pullIfMissing(session, image || (clusterfile ? await imageNamedIn(clusterfile) : ""), flags.insecure);
          return { cluster, clusterfile, image, policy, waivedChecks, rollback: name === "rollback" };
        });
      });
  }
}

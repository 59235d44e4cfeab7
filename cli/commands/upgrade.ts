import { type Command, Option } from "commander";
import { imageNamedIn, loadOptionalClusterfile } from "../arguments/local-files.js";
import type { ChangeFlags, FileFlags } from "../arguments/options.js";
import {
  addChangeOptions,
  addFileOption,
  addInsecureOption,
  addWaiveOption,
  notEmpty,
  waiversOf,
} from "../arguments/options.js";
import type { PolicyFlags } from "../arguments/policy-flags.js";
import { addDrainOptions, addProviderOptions, addSurgeTimeoutOption, policyFrom } from "../arguments/policy-flags.js";
import { pullIfMissing } from "../images/store.js";
import type { Output } from "../output/output.js";
import { changeCluster, UNSENT } from "../session/change-cluster.js";

type UpgradeFlags = ChangeFlags & FileFlags & PolicyFlags & { insecure?: boolean };

export function addUpgradeCommands(program: Command, output: Output): void {
  const commands = {
    upgrade: "bring a cluster to another image, a few nodes at a time",
    rollback: "go back to an earlier image of the same minor version",
  };
  for (const [name, description] of Object.entries(commands)) {
    const command = program
      .command(name)
      .description(description)
      .argument("[image]", "by default the Clusterfile's")
      .option("--max-unavailable <count>", "workers at once, as 2 or 25%", notEmpty);
    addFileOption(command, "a Clusterfile, instead of the settings on record");
    addSurgeTimeoutOption(addProviderOptions(addDrainOptions(command))).addOption(
      new Option("--on-surge-timeout <action>", "if the extra capacity does not come").choices(["stop", "continue"]),
    );
    addChangeOptions(addInsecureOption(addWaiveOption(command))).action(async (image = "") => {
      const flags = command.optsWithGlobals<UpgradeFlags>();
      const clusterfile = await loadOptionalClusterfile(flags.file);
      if (!image && !clusterfile) command.error("an image is needed, or a Clusterfile with -f");
      const terms = { cluster: flags.cluster ?? "", policy: policyFrom(flags), waivedChecks: waiversOf(flags) };
      await changeCluster(output, flags, async (session) => {
        await pullIfMissing(session, image || (clusterfile ? await imageNamedIn(clusterfile) : ""), flags.insecure);
        return { upgrade: { ...UNSENT, ...terms, image, clusterfile, rollback: name === "rollback" } };
      });
    });
  }
}

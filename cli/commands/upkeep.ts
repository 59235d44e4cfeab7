import type { CliCommand } from "../arguments/command.js";
import { type ChangeFlags, changeOptions } from "../arguments/options.js";
import type { StartWorkflow } from "../session/change-cluster.js";

export function addUpkeepCommand(program: CliCommand, start: StartWorkflow<"upkeep">): void {
  program
    .command("upkeep")
    .description("repair the drift from the settings on record, if that drains no node and removes nothing")
    .with(changeOptions)
    .example("--cluster my-cluster")
    .run((flags: ChangeFlags) => start(flags, { cluster: flags.cluster ?? "" }));
}

import type { CliCommand } from "../arguments/command.js";
import { targetOf } from "../arguments/local-files.js";
import { type ChangeFlags, changeOptions, targetFileOption } from "../arguments/options.js";
import type { StartWorkflow } from "../session/change-cluster.js";
import { securityGroup } from "./security.js";

export function addRotateKeyCommand(program: CliCommand, start: StartWorkflow<"rotateEncryptionKey">): void {
  securityGroup(program)
    .command("rotate-key")
    .description("encrypt every Secret with a new key and drop the old key, or finish an interrupted rotation")
    .with(targetFileOption, changeOptions)
    .example("--yes")
    .run(async (flags: ChangeFlags) => start(flags, await targetOf(flags)));
}

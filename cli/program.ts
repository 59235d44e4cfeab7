import { Command, CommanderError } from "commander";
import { badInput } from "../lib/errors.js";
import { SLIPWAY_VERSION } from "../lib/package-path.js";
import { addGlobalOptions } from "./arguments/options.js";
import { addAccessCommands } from "./commands/access.js";
import { addAdoptCommand } from "./commands/adopt.js";
import { addApplyCommands } from "./commands/apply.js";
import { addAuditCommand } from "./commands/audit.js";
import { addBackupCommands } from "./commands/backup.js";
import { addCertCommands } from "./commands/cert.js";
import { addClusterCommands } from "./commands/cluster.js";
import { addCompletionCommands } from "./commands/completion.js";
import { addCredentialsCommand } from "./commands/credentials.js";
import { addHandoverCommands } from "./commands/handover.js";
import { addHostCommands } from "./commands/hosts.js";
import { addImageCommands } from "./commands/image.js";
import { addKubeconfigCommands } from "./commands/kubeconfig.js";
import { addLabCommands } from "./commands/lab.js";
import { addOperationCommands } from "./commands/operation.js";
import { addRegistryCommands } from "./commands/registry.js";
import { addScaleCommands } from "./commands/scale.js";
import { addServeCommand } from "./commands/serve.js";
import { addStateCommands } from "./commands/state.js";
import { addStorageCommands } from "./commands/storage.js";
import { addSurgeCommands } from "./commands/surge.js";
import { addUpgradeCommands } from "./commands/upgrade.js";
import { addValidateCommand } from "./commands/validate.js";
import { EXAMPLES } from "./help/examples.js";
import type { Output } from "./output/output.js";

export const COMMAND_GROUPS: ((program: Command, output: Output) => void)[] = [
  addValidateCommand,
  addApplyCommands,
  addScaleCommands,
  addUpgradeCommands,
  addSurgeCommands,
  addAdoptCommand,
  addStorageCommands,
  addClusterCommands,
  addKubeconfigCommands,
  addHostCommands,
  addHandoverCommands,
  addBackupCommands,
  addCertCommands,
  addOperationCommands,
  addAuditCommand,
  addImageCommands,
  addRegistryCommands,
  addServeCommand,
  addCredentialsCommand,
  addAccessCommands,
  addStateCommands,
  addLabCommands,
  addCompletionCommands,
];

export async function runProgram(args: string[], output: Output): Promise<void> {
  let printed = "";
  const program = new Command("slipway")
    .description("Installs, scales, upgrades and deletes Kubernetes clusters over SSH, from one offline cluster image.")
    .version(SLIPWAY_VERSION)
    .enablePositionalOptions()
    .exitOverride()
    .configureOutput({ writeOut: (text) => (printed += text), outputError: () => undefined });
  for (const addCommands of COMMAND_GROUPS) addCommands(program, output);
  program
    .command("version", { hidden: true })
    .action(() => output.result({ version: SLIPWAY_VERSION }, [SLIPWAY_VERSION]));

  let reached = program;
  const prepare = (command: Command): void => {
    addGlobalOptions(command).hook("preSubcommand", (_parent, subcommand) => {
      reached = subcommand;
    });
    const example = EXAMPLES[pathOf(command).replace("slipway ", "")];
    if (example !== undefined) command.addHelpText("after", `\nExample:\n  ${pathOf(command)} ${example}`);
    command.commands.forEach(prepare);
  };
  prepare(program);

  try {
    await program.parseAsync(args, { from: "user" });
  } catch (error) {
    if (!(error instanceof CommanderError)) throw error;
    if (error.exitCode !== 0) {
      throw badInput({ code: "USAGE", message: usageFault(error), next: `see \`${pathOf(reached)} --help\`` });
    }
    output.result(
      error.code === "commander.version" ? { version: SLIPWAY_VERSION } : { help: printed },
      printed.trimEnd().split("\n"),
    );
  }
}

function usageFault({ code, message }: CommanderError): string {
  if (code === "commander.help") return "a command is needed";
  // What follows a mistyped flag may be a password.
  const safe = message.replace(/(unknown option '(?:--[^=']*(?==)|-[^-])).*'/s, "$1'");
  return safe.replace(/^error: /, "").replaceAll("\n", " ");
}

function pathOf(command: Command): string {
  return command.parent ? `${pathOf(command.parent)} ${command.name()}` : command.name();
}
